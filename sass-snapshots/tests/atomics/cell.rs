//! One operation on one type, as a kernel in Rust and in CUDA C++.

/// What the kernels call a type that shares its word.
const PACKED: &str = "packed ";

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) operation: &'a str,
    pub(crate) ty: &'a str,
    pub(crate) scope: &'a str,
    pub(crate) order: &'a str,
}

impl Cell<'_> {
    pub(crate) fn name(&self) -> String {
        [self.operation, self.ty, self.scope, self.order].join("_").replace(' ', "_")
    }

    fn value_type(&self) -> &str {
        self.ty.trim_start_matches(PACKED)
    }

    pub(crate) fn rust(&self) -> String {
        let Self { operation, scope, order, .. } = self;
        let (ty, layout) =
            (self.value_type(), if self.ty.starts_with(PACKED) { "Packed" } else { "Padded" });
        let body = match *operation {
            // ptxas drops a fence that has nothing to order.
            "fence" => format!("*x = 1; fence({order}, {scope}); *y = 2"),
            // A known sign leaves one of the two instructions.
            "fetch_max" if ty == "f32" && *order != "Relaxed" => {
                format!("*x = atomic.fetch_max(1.0, {order})")
            }
            "load" => format!("*x = atomic.load({order})"),
            "compare_exchange" => {
                format!(
                    "(*x, *y) = atomic.compare_exchange(*x, *y, {order}, Relaxed).map_or_else(|old| (old, *y), |old| (*x, old))"
                )
            }
            "fetch_update" => format!(
                "*x = atomic.update({order}, Relaxed, |old| if old == *y {{ *x }} else {{ *y }})"
            ),
            _ if operation.starts_with("store") => format!("atomic.{operation}(*x, {order})"),
            _ => format!("*x = atomic.{operation}(*x, {order})"),
        };
        let parameters =
            format!("atomic: &Atomic<{ty}, {scope}, {layout}>, x: &mut {ty}, y: &mut {ty}");
        crate::kernel(&self.name(), &parameters, &body)
    }

    /// The same with `cuda::atomic_ref`. An operation that it lacks is the usual loop.
    pub(crate) fn cuda(&self) -> String {
        let ty = match self.value_type() {
            "f32" => "float".into(),
            "f64" => "double".into(),
            "u128" => "unsigned __int128".into(),
            integer => format!("{}_t", integer.replace('i', "int").replace('u', "uint")),
        };
        let scope = format!("cuda::thread_scope_{}", self.scope.to_lowercase());
        let order = format!(
            "cuda::memory_order_{}",
            self.order.replace("qR", "q_r").replace("qC", "q_c").to_lowercase()
        );
        let relaxed = "cuda::memory_order_relaxed";
        let body = match self.operation {
            "fence" => format!("*x = 1; cuda::atomic_thread_fence({order}, {scope}); *y = 2"),
            "load" => format!("*x = atomic.load({order})"),
            "store" => format!("atomic.store(*x, {order})"),
            "store_add" => format!("atomic.fetch_add(*x, {order})"),
            "swap" => format!("*x = atomic.exchange(*x, {order})"),
            "compare_exchange" => format!(
                "auto old = *x; atomic.compare_exchange_strong(old, *y, {order}, {relaxed}); *x = old"
            ),
            "fetch_mul" | "fetch_update" => format!(
                "auto old = atomic.load({relaxed}), by = *y; \
                 while (!atomic.compare_exchange_weak(old, old * by, {order}, {relaxed})) {{}} *x = old"
            ),
            operation => format!("*x = atomic.{operation}(*x, {order})"),
        };
        format!(
            "extern \"C\" __global__ void {}({ty}* word, {ty}* x, {ty}* y) {{ \
             [[maybe_unused]] cuda::atomic_ref<{ty}, {scope}> atomic(*word); {body}; }}\n",
            self.name()
        )
    }
}
