//! CUDA graphs. Their kernels are read when a graph is instantiated or updated, and recorded when it is next launched.

use std::{
    ffi::c_void,
    ptr,
    sync::{Arc, Mutex},
};

use cudarc::{
    cupti::sys as cupti,
    driver::sys::{
        self, CUDA_KERNEL_NODE_PARAMS, CUgraph, CUgraphEdgeData, CUgraphExec, CUgraphNode,
        CUgraphNodeType as NodeType, CUlaunchAttributeID as AttributeId,
    },
};
use rustc_hash::FxHashMap;

use crate::{
    calls::{Configuration, RawLaunch, configuration},
    driver::query,
    lock,
    recorder::Recorder,
};

const CONDITIONAL_GAP: &str = "the kernels in a conditional node of a CUDA graph cannot be read; run them once outside the graph";

/// What a function of the driver does with a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Instantiate,
    Update,
    SetKernel,
    SetNode,
    Launch,
    Destroy,
}

/// The kernel nodes that have changed since their executable graph was last launched, by that graph.
#[derive(Debug, Default)]
pub(crate) struct Graphs(Mutex<FxHashMap<usize, FxHashMap<usize, Node>>>);

#[derive(Debug)]
struct Node {
    launch: Arc<RawLaunch>,
    /// The node that it may overlap.
    previous: Option<usize>,
}

impl Call {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            _ if name.starts_with("cuGraphInstantiate") => Self::Instantiate,
            "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => Self::Update,
            "cuGraphExecKernelNodeSetParams_v2" => Self::SetKernel,
            "cuGraphExecNodeSetParams" => Self::SetNode,
            "cuGraphLaunch" => Self::Launch,
            "cuGraphExecDestroy" => Self::Destroy,
            _ => return None,
        })
    }

    /// `succeeded` is `None` before the call.
    ///
    /// # Safety
    ///
    /// `parameters` are those of a function that this was [named](Self::named) for, called in `context`.
    pub(crate) unsafe fn hear(
        self,
        recorder: &Recorder,
        context: usize,
        parameters: *const c_void,
        succeeded: Option<bool>,
    ) {
        let (reader, graphs) = (Reader { recorder, context }, &recorder.graphs.0);
        let set = |executable: CUgraphExec, node: CUgraphNode, read: Option<Node>| {
            lock(graphs)
                .entry(executable as usize)
                .or_default()
                .extend(read.map(|it| (node as usize, it)));
        };
        let replace =
            |executable: CUgraphExec, nodes| _ = lock(graphs).insert(executable as usize, nodes);
        // SAFETY: the caller's promise. All variants of a function start with the same parameters, and the handles
        // are good once the driver has accepted them.
        unsafe {
            match (self, succeeded) {
                (Self::Instantiate, Some(true)) => {
                    let call = parameters.cast::<cupti::cuGraphInstantiateWithFlags_params>();
                    replace(*(*call).phGraphExec, reader.graph((*call).hGraph));
                }
                (Self::Update, Some(true)) => {
                    let call = parameters.cast::<cupti::cuGraphExecUpdate_v2_params>();
                    replace((*call).hGraphExec, reader.graph((*call).hGraph));
                }
                (Self::SetKernel, Some(true)) => {
                    let call =
                        &*parameters.cast::<cupti::cuGraphExecKernelNodeSetParams_v2_params>();
                    set(call.hGraphExec, call.hNode, reader.kernel(call.hNode, &*call.nodeParams));
                }
                (Self::SetNode, Some(true)) => {
                    let call = &*parameters.cast::<cupti::cuGraphExecNodeSetParams_params>();
                    if *call.nodeParams.cast::<u32>() == NodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32
                    {
                        // The third version of a kernel's parameters has the fields of the second.
                        let kernel = &raw const (*call.nodeParams).__bindgen_anon_1.kernel;
                        set(
                            call.hGraphExec,
                            call.hNode,
                            reader.kernel(call.hNode, &*kernel.cast()),
                        );
                    }
                }
                // Before the call, which may never return.
                (Self::Launch, None) => {
                    let executable = (*parameters.cast::<cupti::cuGraphLaunch_params>()).hGraph;
                    let nodes = lock(graphs).remove(&(executable as usize)).unwrap_or_default();
                    for Node { launch, previous } in nodes.values() {
                        let previous = previous.and_then(|node| nodes.get(&node));
                        recorder.graph_launch(launch, previous.map(|node| &node.launch));
                    }
                    recorder.separate();
                }
                (Self::Destroy, None) => {
                    let executable =
                        (*parameters.cast::<cupti::cuGraphExecDestroy_params>()).hGraphExec;
                    lock(graphs).remove(&(executable as usize));
                }
                _ => {}
            }
        }
    }
}

struct Reader<'a> {
    recorder: &'a Recorder,
    context: usize,
}

impl Reader<'_> {
    /// The kernel nodes of a graph and of those nested in it.
    ///
    /// # Safety
    ///
    /// The handle is good.
    unsafe fn graph(&self, graph: CUgraph) -> FxHashMap<usize, Node> {
        const KERNEL: u32 = NodeType::CU_GRAPH_NODE_TYPE_KERNEL as u32;
        const CHILD: u32 = NodeType::CU_GRAPH_NODE_TYPE_GRAPH as u32;
        const CONDITIONAL: u32 = NodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL as u32;
        let mut kernels = FxHashMap::default();
        // SAFETY: the driver fills in at most `count` nodes, and each query is for the type of its node.
        unsafe {
            let mut count = query(|count| sys::cuGraphGetNodes(graph, ptr::null_mut(), count))
                .unwrap_or_default();
            let mut nodes = vec![ptr::null_mut(); count];
            _ = sys::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count);
            for node in nodes {
                match query::<u32>(|kind| sys::cuGraphNodeGetType(node, kind.cast())) {
                    Some(KERNEL) => {
                        let call = query(|call| sys::cuGraphKernelNodeGetParams_v2(node, call));
                        let read = call.and_then(|call| self.kernel(node, &call));
                        kernels.extend(read.map(|read| (node as usize, read)));
                    }
                    Some(CHILD) => {
                        let child = query(|child| sys::cuGraphChildGraphNodeGetGraph(node, child));
                        kernels.extend(child.into_iter().flat_map(|child| self.graph(child)));
                    }
                    Some(CONDITIONAL) => self.recorder.store.note_gap(CONDITIONAL_GAP),
                    _ => {}
                }
            }
        }
        kernels
    }

    /// # Safety
    ///
    /// The node is a kernel's, and the driver has given or accepted `call` for it.
    unsafe fn kernel(&self, node: CUgraphNode, call: &CUDA_KERNEL_NODE_PARAMS) -> Option<Node> {
        const ATTRIBUTES: [AttributeId; 2] = [
            AttributeId::CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
            AttributeId::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        ];
        let handle = if call.func.is_null() { call.kern.cast() } else { call.func };
        // SAFETY: the caller's promise. Each value is that of its attribute.
        unsafe {
            let previous = overlapped(node);
            let mut configuration =
                Configuration { is_dependent: previous.is_some(), ..configuration!(call) };
            for id in ATTRIBUTES {
                let value = query(|value| sys::cuGraphKernelNodeGetAttribute(node, id, value));
                value.inspect(|value| configuration.set(id as u32, value));
            }
            let arguments = [call.kernelParams, call.extra];
            let launch =
                RawLaunch::read(self.recorder, self.context, handle, configuration, arguments)?;
            Some(Node { launch: Arc::new(launch), previous })
        }
    }
}

/// The node that a programmatic edge leads from.
///
/// # Safety
///
/// The handle is good.
unsafe fn overlapped(node: CUgraphNode) -> Option<usize> {
    const PROGRAMMATIC: u8 =
        sys::CUgraphDependencyType::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC as u8;
    let edge = CUgraphEdgeData { from_port: 0, to_port: 0, type_: 0, reserved: [0; 5] };
    // SAFETY: the driver fills in at most `count` of each.
    unsafe {
        let mut count = query(|count| {
            sys::cuGraphNodeGetDependencies_v2(node, ptr::null_mut(), ptr::null_mut(), count)
        })
        .filter(|&count| count > 0)?;
        let (mut nodes, mut edges) = (vec![ptr::null_mut(); count], vec![edge; count]);
        let status = sys::cuGraphNodeGetDependencies_v2(
            node,
            nodes.as_mut_ptr(),
            edges.as_mut_ptr(),
            &mut count,
        );
        status.result().ok()?;
        Some(nodes[edges.iter().position(|edge| edge.type_ == PROGRAMMATIC)?] as usize)
    }
}
