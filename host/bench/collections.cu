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

// A pool that hands out unused nodes first, and Treiber's stack on a link with a 32-bit tag.
template <typename T>
struct Nodes {
  Header* header;
  Bucket* buckets;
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
};

struct Map : Nodes<Entry> {
  __device__ Bucket& bucket(uint32_t key) {
    uint64_t product = key * 0x9e3779b97f4a7c15ull;
    return buckets[__umulhi(((product ^ product >> 32) * 0x9e3779b97f4a7c15ull) >> 32, uint32_t(capacity))];
  }

  // The link to the key's node, or the zero that ends its chain.
  __device__ uint32_t* find(Bucket& bucket, uint32_t key) {
    uint32_t* link = &bucket.first;
    while (*link && (*this)[*link].value.key != key) link = &(*this)[*link].next;
    return link;
  }

  template <typename Change>
  __device__ bool upsert(uint32_t key, Change change) {
    Bucket& home = bucket(key);
    home.lock.acquire();
    uint32_t link = *find(home, key);
    if (!link && (link = allocate({key, 0, 0}))) {
      Ref<uint32_t>((*this)[link].next).store(home.first, memory_order_relaxed);
      home.first = link;
    }
    if (link) change((*this)[link].value);
    home.lock.release();
    return link;
  }

  __device__ uint32_t count(uint32_t key) {
    return !upsert(key, [](Entry& entry) { entry.second += ++entry.first; });
  }

  __device__ uint64_t remove(uint32_t key) {
    Bucket& home = bucket(key);
    home.lock.acquire();
    uint32_t* place = find(home, key);
    uint32_t link = *place;
    if (link) *place = (*this)[link].next;
    home.lock.release();
    return link ? free(link).first : 0;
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

constexpr uint32_t ALL = ~0u;

__device__ uint32_t lane() { return threadIdx.x % 32; }

// Runs `section` in the lanes of a whole warp, under a ticket lock that they take once.
template <typename Section>
__device__ void with_warp_lock(Header& header, Section section) {
  Ref<uint64_t> next(header.back), serving(header.front);
  if (lane() == 0) {
    uint64_t ticket = next.fetch_add(1, memory_order_relaxed);
    while (uint32_t places = ticket - serving.load(memory_order_acquire)) __nanosleep((places - 1) * 256);
  }
  __syncwarp();
  section();
  __syncwarp();
  if (lane() == 0) serving.fetch_add(1, memory_order_release);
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

KERNEL(map_uniform, Map) {
  each_round(rounds, total, [&](uint32_t number) { return self.count(hash(number) >> (32 - KEY_BITS)); });
}

KERNEL(map_skewed, Map) {
  each_round(rounds, total, [&](uint32_t number) {
    return self.count((hash(number) | 1u << 31) >> (31 - (hash(~number) >> 8) % KEY_BITS));
  });
}

KERNEL(map_churn, Map) {
  each_round(rounds, total, [&](uint32_t number) {
    self.upsert(number, [=](Entry& entry) { entry.first = number; });
    return self.remove(number);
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
    auto* end = reinterpret_cast<unsigned long long*>(is_pop ? &self.header->front : &self.header->back);
    Ring::Turn own = self.turn(atomicAdd(end, 1), is_pop);
    while (own.ahead() != 0) {
    }
    use(own.slot.value);
    own.end();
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
