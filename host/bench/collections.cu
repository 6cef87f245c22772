// The peers of the workloads on collections. collections.rs has our side, and says what each kernel does.

#include <cstdint>
#include <cuda/atomic>
#include <cuda/semaphore>
#include <new>

using cuda::memory_order_acquire;
using cuda::memory_order_relaxed;
using cuda::memory_order_release;

template <typename T>
using Ref = cuda::atomic_ref<T, cuda::thread_scope_device>;
using Lock = cuda::binary_semaphore<cuda::thread_scope_device>;

constexpr uint32_t KEY_BITS = 18;

// The words of every structure, each hot one in a line of the cache. The host reads `first`.
struct Header {
  alignas(128) uint32_t first;
  uint32_t last;
  uint64_t length;
  Lock lock;
  alignas(128) uint64_t unused;
  alignas(128) uint64_t free_list;
  alignas(128) uint64_t top;
  alignas(128) uint64_t back;
  alignas(128) uint64_t front;
};

struct Bucket {
  Lock lock;
  uint32_t first;
};

// A bucket with a ticket lock.
struct alignas(16) FairBucket {
  uint32_t next, serving, first;
};

// A link is a node's position, counted from 1. In a queue, `next` is the slot's turn.
template <typename T>
struct Node {
  uint32_t next;
  T value;
};

struct Entry {
  uint32_t key;
  uint64_t first, second;
};

static_assert(sizeof(Header) == 768 && sizeof(Bucket) == 8 && sizeof(Node<Entry>) == 32);

constexpr uint32_t ALL = ~0u;

__device__ uint32_t lane() { return threadIdx.x % 32; }

__device__ uint32_t lanes_below(uint32_t lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

// Sleeps in proportion to the ticket's place in the queue.
template <typename T>
__device__ void take_ticket_lock(T& next, T& serving) {
  T ticket = Ref<T>(next).fetch_add(1, memory_order_relaxed);
  while (uint32_t places = ticket - Ref<T>(serving).load(memory_order_acquire))
    __nanosleep((places - 1) * 256);
}

// A pool that hands out unused nodes first, and Treiber's stack on a link with a 32-bit tag.
template <typename T>
struct Nodes {
  Header* header;
  Bucket* buckets;
  FairBucket* fair_buckets;
  uint32_t* taken;
  Node<T>* nodes;
  uint64_t capacity;

  __device__ Node<T>& operator[](uint32_t link) { return nodes[link - 1]; }

  __device__ static uint64_t succeeded(uint64_t top, uint32_t link) { return ((top >> 32) + 1) << 32 | link; }

  __device__ void push(uint64_t& word, uint32_t link) {
    Ref<uint64_t> top(word);
    uint64_t old = top.load(memory_order_relaxed);
    do {
      Ref<uint32_t>((*this)[link].next).store(uint32_t(old), memory_order_relaxed);
    } while (
        !top.compare_exchange_weak(old, succeeded(old, link), memory_order_release, memory_order_relaxed));
  }

  __device__ uint32_t pop(uint64_t& word) {
    Ref<uint64_t> top(word);
    uint64_t old = top.load(memory_order_acquire);
    while (uint32_t link = uint32_t(old)) {
      uint32_t next = Ref<uint32_t>((*this)[link].next).load(memory_order_relaxed);
      if (top.compare_exchange_weak(old, succeeded(old, next), memory_order_acquire)) return link;
    }
    return 0;
  }

  __device__ uint32_t allocate(T value) {
    uint64_t position = Ref<uint64_t>(header->unused).fetch_add(1, memory_order_relaxed);
    uint32_t link = position < capacity ? uint32_t(position + 1) : pop(header->free_list);
    if (link) (*this)[link].value = value;
    return link;
  }

  __device__ T free(uint32_t link) {
    T value = (*this)[link].value;
    push(header->free_list, link);
    return value;
  }

  // The other pool, for whole warps: a bit for each node. A warp takes the free nodes of one word after
  // another, from its own word on. It gives up after one lap, though nodes may have been freed behind it.
  __device__ uint32_t allocate_by_warp(T value, uint32_t skipped = 0) {
    uint32_t words = capacity / 32, link = 0;
    uint32_t home = skipped + (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    for (uint32_t step = 0, wanting = ALL; wanting && step < words; step++) {
      uint32_t index = (home + step) % words, rank = lanes_below(wanting), got;
      Ref<uint32_t> word(taken[index]);
      if (lane() == 0) got = ~word.fetch_or(ALL, memory_order_acquire);
      __syncwarp();
      got = __shfl_sync(ALL, got, 0);
      if (!link && rank < __popc(got)) link = 32 * index + 1 + (got == ALL ? rank : __fns(got, 0, rank + 1));
      if (got >> lane() & 1 && lanes_below(got) >= __popc(wanting))
        word.fetch_and(~(1u << lane()), memory_order_release);
      wanting = __ballot_sync(ALL, !link);
    }
    if (link) (*this)[link].value = value;
    return link;
  }

  __device__ T free_by_warp(uint32_t link) {
    T value = link ? (*this)[link].value : T{};
    uint32_t node = link - 1;
    int is_one_word;
    __match_all_sync(ALL, node / 32, &is_one_word);
    __syncwarp();
    if (link && !(is_one_word && lane() != 0)) {
      Ref<uint32_t>(taken[node / 32]).fetch_and(is_one_word ? 0 : ~(1u << node % 32), memory_order_release);
    }
    return value;
  }
};

struct Map : Nodes<Entry> {
  __device__ uint32_t index_of(uint32_t key) {
    uint64_t product = key * 0x9e3779b97f4a7c15ull;
    return __umulhi(((product ^ product >> 32) * 0x9e3779b97f4a7c15ull) >> 32, uint32_t(capacity));
  }

  // The link to the key's node, or the zero that ends its chain.
  __device__ uint32_t* find(uint32_t& first, uint32_t key) {
    uint32_t* link = &first;
    while (*link && (*this)[*link].value.key != key) link = &(*this)[*link].next;
    return link;
  }

  // Runs `section` on the first link of the key's chain, under a ticket lock if it is `FAIR`.
  template <bool FAIR, typename Section>
  __device__ uint32_t with_chain(uint32_t key, Section section) {
    Bucket& bucket = buckets[index_of(key)];
    FairBucket& fair = fair_buckets[index_of(key)];
    FAIR ? take_ticket_lock(fair.next, fair.serving) : bucket.lock.acquire();
    uint32_t link = section(FAIR ? fair.first : bucket.first);
    FAIR ? void(Ref<uint32_t>(fair.serving).fetch_add(1, memory_order_release)) : bucket.lock.release();
    return link;
  }

  // Runs `change` on the key's entry, for which `make` gives a node if it is new. Returns its link.
  template <bool FAIR, typename Make, typename Change>
  __device__ uint32_t upsert(uint32_t key, Make make, Change change) {
    return with_chain<FAIR>(key, [&](uint32_t& first) {
      uint32_t link = *find(first, key);
      if (!link && (link = make())) {
        Ref<uint32_t>((*this)[link].next).store(first, memory_order_relaxed);
        first = link;
      }
      if (link) change((*this)[link].value);
      return link;
    });
  }

  // With `BY_WARP`, one lane makes the updates of all that have its key.
  template <bool BY_WARP>
  __device__ uint32_t count(uint32_t key) {
    uint32_t lanes = BY_WARP ? __match_any_sync(ALL, key) : 1u << lane();
    if (lanes_below(lanes) != 0) return 0;
    return !upsert<BY_WARP>(
        key,
        [&] {
          return allocate({key, 0, 0});
        },
        [&](Entry& entry) {
          for (int left = BY_WARP ? __popc(lanes) : 1; left > 0; left--) entry.second += ++entry.first;
        });
  }

  // Takes the key's node out of its chain, and returns its link.
  template <bool FAIR>
  __device__ uint32_t unlink(uint32_t key) {
    return with_chain<FAIR>(key, [&](uint32_t& first) {
      uint32_t *place = find(first, key), link = *place;
      if (link) *place = (*this)[link].next;
      return link;
    });
  }
};

// Vyukov's ring, whose blocking forms draw a ticket and wait for its turn.
struct Ring : Nodes<uint32_t> {
  struct Turn {
    Node<uint32_t>& slot;
    uint32_t number;

    __device__ int32_t ahead() {
      return int32_t(Ref<uint32_t>(slot.next).load(memory_order_acquire) - number);
    }

    __device__ void wait() {
      Ref<uint32_t> turn(slot.next);
      for (uint32_t seen; (seen = turn.load(memory_order_acquire)) != number;)
        turn.wait(seen, memory_order_relaxed);
    }

    __device__ void end() {
      Ref<uint32_t> turn(slot.next);
      turn.store(number + 1, memory_order_release);
      turn.notify_all();
    }
  };

  __device__ Turn turn(uint64_t position, bool is_pop) {
    return {nodes[position % capacity], uint32_t(position / capacity) * 2 + is_pop};
  }

  template <typename Use>
  __device__ bool try_use(bool is_pop, Use use) {
    Ref<uint64_t> next(is_pop ? header->front : header->back);
    uint64_t position = next.load(memory_order_relaxed);
    for (;;) {
      Turn own = turn(position, is_pop);
      int32_t ahead = own.ahead();
      if (ahead < 0) return false;
      if (ahead > 0) {
        position = next.load(memory_order_relaxed);
      } else if (next.compare_exchange_weak(position, position + 1, memory_order_relaxed)) {
        use(own.slot.value);
        own.end();
        return true;
      }
    }
  }

  // As `wait_and_use` for a turn that is near, and with one atomic for a warp.
  template <typename Use>
  __device__ void draw_and_use(bool is_pop, Use use) {
    auto* end = reinterpret_cast<unsigned long long*>(is_pop ? &header->front : &header->back);
    Turn own = turn(atomicAdd(end, 1), is_pop);
    while (own.ahead() != 0) {
    }
    use(own.slot.value);
    own.end();
  }

  template <typename Use>
  __device__ void wait_and_use(bool is_pop, Use use) {
    Turn own =
        turn(Ref<uint64_t>(is_pop ? header->front : header->back).fetch_add(1, memory_order_relaxed), is_pop);
    own.wait();
    use(own.slot.value);
    own.end();
  }
};

template <typename Round>
__device__ void each_round(uint32_t rounds, uint64_t* total, Round round) {
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  uint64_t sum = 0;
  for (uint32_t index = 0; index < rounds; index++) sum += round(thread * rounds + index);
  Ref<uint64_t>(*total).fetch_add(sum, memory_order_relaxed);
}

__device__ uint32_t hash(uint32_t number) {
  uint32_t mixed = number * 0x85ebca6bu;
  return (mixed ^ (mixed >> 15)) * 0xc2b2ae35u;
}

// Runs `section` in the lanes of a whole warp, under a ticket lock that they take once.
template <typename Section>
__device__ void with_warp_lock(Header& header, Section section) {
  if (lane() == 0) take_ticket_lock(header.back, header.front);
  __syncwarp();
  section();
  __syncwarp();
  if (lane() == 0) Ref<uint64_t>(header.front).fetch_add(1, memory_order_release);
}

// A block for each bucket.
extern "C" __global__ void init(Header* header, Bucket* buckets) {
  if (blockIdx.x == 0) new (&header->lock) Lock(1);
  new (&buckets[blockIdx.x].lock) Lock(1);
}

#define KERNEL(name, Type) extern "C" __global__ void name(Type self, uint32_t rounds, uint64_t* total)

KERNEL(list_append, Nodes<uint32_t>) {
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t link = self.allocate(number);
    if (!link) return 1;
    self[link].next = 0;
    Header& list = *self.header;
    list.lock.acquire();
    (list.last ? self[list.last].next : list.first) = link;
    list.last = link;
    list.length++;
    list.lock.release();
    return 0;
  });
}

// The lanes of a whole warp link their nodes, and take the lock once.
KERNEL(list_append_by_warp, Nodes<uint32_t>) {
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t link = self.allocate(number), next = __shfl_down_sync(ALL, link, 1);
    uint32_t first = __shfl_sync(ALL, link, 0);
    self[link].next = lane() == 31 ? 0 : next;
    Header& list = *self.header;
    with_warp_lock(list, [&] {
      if (lane() != 31) return;
      (list.last ? self[list.last].next : list.first) = first;
      list.last = link;
      list.length += 32;
    });
    return 0;
  });
}

__device__ uint32_t uniform_key(uint32_t number) { return hash(number) >> (32 - KEY_BITS); }

template <uint32_t BITS>
__device__ uint32_t skewed_key(uint32_t number) {
  return (hash(number) | 1u << 31) >> (31 - (hash(~number) >> 8) % BITS);
}

#define COUNT(name, key, by_warp)                                                                 \
  KERNEL(name, Map) {                                                                             \
    each_round(rounds, total, [&](uint32_t number) { return self.count<by_warp>(key(number)); }); \
  }

COUNT(map_uniform, uniform_key, false)
COUNT(map_uniform_by_warp, uniform_key, true)
COUNT(map_skewed, skewed_key<KEY_BITS>, false)
COUNT(map_skewed_by_warp, skewed_key<KEY_BITS>, true)
COUNT(map_steep, skewed_key<7>, false)
COUNT(map_steep_by_warp, skewed_key<7>, true)

KERNEL(map_churn, Map) {
  each_round(rounds, total, [&](uint32_t number) {
    self.upsert<false>(
        number,
        [&] {
          return self.allocate({number, 0, 0});
        },
        [=](Entry& entry) { entry.first = number; });
    uint32_t link = self.unlink<false>(number);
    return link ? self.free(link).first : 0;
  });
}

// A warp takes its nodes before it locks any bucket.
KERNEL(map_churn_by_warp, Map) {
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t spare = self.allocate_by_warp({number, 0, 0});
    uint32_t link = self.upsert<true>(
        number, [=] { return spare; }, [=](Entry& entry) { entry.first = number; });
    if (__any_sync(ALL, link != spare)) self.free_by_warp(link != spare ? spare : 0);
    return self.free_by_warp(self.unlink<true>(number)).first;
  });
}

KERNEL(queue_try, Ring) {
  each_round(rounds, total, [&](uint32_t number) {
    while (!self.try_use(false, [&](uint32_t& slot) { slot = number; })) {
    }
    while (!self.try_use(true, [&](uint32_t& slot) { number = slot; })) {
    }
    return number;
  });
}

// The Broker queue. A try first takes one from a count, and puts it back if there was
// none. So it needs no CAS, but may wait for the last user of its slot, which ours never does.
KERNEL(queue_broker, Ring) {
  auto* size = reinterpret_cast<int*>(&self.header->length);
  auto attempt = [&](bool is_pop, auto use) {
    int step = is_pop ? -1 : 1, before = atomicAdd(size, step);
    if (is_pop ? before <= 0 : before >= int(self.capacity)) return atomicSub(size, step), false;
    self.draw_and_use(is_pop, use);
    return true;
  };
  each_round(rounds, total, [&](uint32_t number) {
    while (!attempt(false, [&](uint32_t& slot) { slot = number; })) {
    }
    __syncwarp();
    while (!attempt(true, [&](uint32_t& slot) { number = slot; })) {
    }
    __syncwarp();
    return number;
  });
}

// Even warps push and odd ones pop. `attempt` is one try, after which a thread pauses as ours does.
template <typename Attempt>
__device__ void hand_over(uint32_t rounds, uint64_t* total, Attempt attempt) {
  bool is_pop = threadIdx.x / 32 % 2;
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t taken = 0;
    auto use = [&](uint32_t& slot) { is_pop ? taken = number + slot : slot = number; };
    for (uint32_t pause = 32; !attempt(is_pop, use); pause = min(2 * pause, 8192)) __nanosleep(pause);
    return taken;
  });
}

KERNEL(queue_tight, Ring) {
  hand_over(rounds, total, [&](bool is_pop, auto use) { return self.try_use(is_pop, use); });
}

// The Broker queue with a count for each end. With one for both, a push that fails lets a pop through, which
// may then wait for ever. A try can fail while another puts its part back, though the queue is neither full
// nor empty.
KERNEL(queue_tight_broker, Ring) {
  Header& header = *self.header;
  auto admits = [&](uint64_t& count, uint64_t& other_end, uint64_t lead) {
    Ref<uint64_t> asked(count);
    uint64_t limit = Ref<uint64_t>(other_end).load(memory_order_relaxed) + lead;
    if (asked.load(memory_order_relaxed) >= limit) return false;
    auto* word = reinterpret_cast<unsigned long long*>(&count);
    return atomicAdd(word, 1) < limit || (atomicAdd(word, ~0ull), false);
  };
  hand_over(rounds, total, [&](bool is_pop, auto use) {
    if (is_pop ? !admits(header.unused, header.back, 0) : !admits(header.top, header.front, self.capacity))
      return false;
    is_pop ? self.draw_and_use(true, use) : self.draw_and_use(false, use);
    return true;
  });
}

KERNEL(queue_blocking, Ring) {
  each_round(rounds, total, [&](uint32_t number) {
    self.wait_and_use(false, [&](uint32_t& slot) { slot = number; });
    self.wait_and_use(true, [&](uint32_t& slot) { number = slot; });
    return number;
  });
}

KERNEL(stack_push_pop, Nodes<uint32_t>) {
  each_round(rounds, total, [&](uint32_t number) {
    if (uint32_t link = self.allocate(number)) self.push(self.header->top, link);
    uint32_t link = self.pop(self.header->top);
    return link ? self.free(link) : 0;
  });
}

// An array under a lock that a whole warp takes once.
KERNEL(stack_in_array, Nodes<uint32_t>) {
  auto move_top = [&](int step) {
    uint32_t top = self.header->length;
    __syncwarp();
    if (lane() == 0) self.header->length = top + step;
    return top;
  };
  each_round(rounds, total, [&](uint32_t number) {
    with_warp_lock(*self.header, [&] { self.nodes[move_top(32) + lane()].value = number; });
    with_warp_lock(*self.header, [&] { number = self.nodes[move_top(-32) - 32 + lane()].value; });
    return number;
  });
}

KERNEL(pool_alloc_free, Nodes<uint32_t>) {
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t link = self.allocate(number);
    return link ? self.free(link) : 0;
  });
}

KERNEL(pool_in_bitmap, Nodes<uint32_t>) {
  each_round(rounds, total,
             [&](uint32_t number) { return self.free_by_warp(self.allocate_by_warp(number)); });
}

template <typename Allocate, typename Free>
__device__ void hold_three(uint32_t rounds, uint64_t* total, Allocate allocate, Free free) {
  each_round(rounds, total, [&](uint32_t number) {
    uint32_t first = allocate(number, 0), second = allocate(1, 1), third = allocate(2, 2);
    uint32_t sum = free(first);
    sum += 2 * free(second);
    return sum - free(third);
  });
}

KERNEL(pool_hold_three, Nodes<uint32_t>) {
  hold_three(
      rounds, total, [&](uint32_t value, int) { return self.allocate(value); },
      [&](uint32_t link) { return link ? self.free(link) : 0; });
}

// Each warp has a word of its own for each of the three.
KERNEL(pool_hold_three_in_bitmap, Nodes<uint32_t>) {
  uint32_t warps = gridDim.x * blockDim.x / 32;
  hold_three(
      rounds, total, [&](uint32_t value, int nth) { return self.allocate_by_warp(value, nth * warps); },
      [&](uint32_t link) { return self.free_by_warp(link); });
}

KERNEL(malloc_free, Nodes<uint32_t>) {
  each_round(rounds, total, [](uint32_t number) {
    auto room = static_cast<volatile uint32_t*>(malloc(sizeof number));
    if (!room) return 0u;
    *room = number;
    number = *room;
    free(const_cast<uint32_t*>(room));
    return number;
  });
}
