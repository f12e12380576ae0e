"""The table of what gradsmith will not have, and libraries import all the same. `placeholders.py` serves it.

For each feature it lists modules, without the leading "torch.", and their names. A name is one of these:

    Name      can be imported, subclassed and given to `isinstance`, and raises if it is called
    name?     a probe, which answers False, as a count of zero would
    @name     a decorator that only describes a function to the feature, and returns it unchanged
    name!     a call that only tells the feature something, and returns None
    name=home a part that gradsmith does have, in the module `home`
"""

_PLACEMENTS = " ".join(f"{name}=_for_libraries.placements" for name in ("Partial", "Placement", "Replicate", "Shard"))

FEATURES: dict[str, dict[str, str]] = {
    "ONNX export": {
        "onnx": """
            ONNXProgram OnnxExporterError OperatorExportTypes TensorProtoDataType TrainingMode export
            is_in_onnx_export? register_custom_op_symbolic! unregister_custom_op_symbolic!
        """,
        "onnx.operators": "shape_as_tensor",
        "onnx.symbolic_helper": "@parse_args",
        "onnx.symbolic_opset9": "",
        "onnx.symbolic_opset11": "",
        "onnx.symbolic_opset12": "",
        "onnx.utils": "",
    },
    "fx tracing": {
        "fx": "Graph GraphModule Interpreter Node Proxy Tracer Transformer map_arg symbolic_trace @wrap",
        "fx._pytree": "register_pytree_flatten_spec! tree_flatten_spec",
        "fx._symbolic_trace": "Tracer is_fx_tracing? symbolic_trace @wrap",
        "fx.experimental": "",
        "fx.experimental.proxy_tensor": "make_fx",
        "fx.experimental.symbolic_shapes": "GuardOnDataDependentSymNode ShapeEnv",
        "fx.graph": "Graph",
        "fx.graph_module": "GraphModule _CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
        "fx.node": "Argument Node Target map_aggregate map_arg",
        "fx.proxy": "Attribute Proxy TraceError",
    },
    "tracing by torch.export or Dynamo": {
        "": "SymBool SymFloat SymInt",
        "_dynamo": """
            OptimizedModule @allow_in_graph @assume_constant_result explain export graph_break! is_compiling?
            mark_dynamic! mark_static! mark_static_address! maybe_mark_dynamic! optimize
            disable=compiler reset=compiler
        """,
        "_dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
        "_dynamo.config": "",
        "_dynamo.exc": "TorchDynamoException Unsupported",
        "_dynamo.eval_frame": "OptimizedModule is_dynamo_supported?",
        "_dynamo.utils": "is_compile_supported?",
        "_higher_order_ops": "",
        "_higher_order_ops.associative_scan": "associative_scan",
        "_inductor": "",
        "_inductor.config": "",
        "_subclasses": "FakeTensor FakeTensorMode",
        "_subclasses.fake_tensor": "FakeTensor FakeTensorMode is_fake?",
        "compiler": """
            @allow_in_graph @assume_constant_result cudagraph_mark_step_begin! is_exporting? list_backends
        """,
        "export": "Dim ExportedProgram export load register_dataclass! save",
    },
    "TorchScript": {
        "": "PyTorchFileReader ScriptFunction ScriptModule ScriptObject",
        "_C": "Graph ScriptFunction ScriptModule Value",
        "_jit_internal": "@_copy_to_script_wrapper is_scripting?",
        "jit": """
            Error RecursiveScriptModule ScriptFunction ScriptModule TopLevelTracedModule TracedModule TracerWarning
            @_overload @_overload_method fork freeze @interface load optimize_for_inference save @script_method trace
            trace_module wait
        """,
    },
    "quantisation": {
        "": "qint8 qint32 quantize_per_channel quantize_per_tensor quint8",
        "ao": "",
        "ao.nn": "",
        "ao.nn.quantized": "FloatFunctional",
        "ao.quantization": """
            DeQuantStub QConfig QuantStub convert fuse_modules fuse_modules_qat get_default_qat_qconfig
            get_default_qconfig prepare prepare_qat quantize_dynamic
        """,
        "nn.quantized": "FloatFunctional",
        "quantization": """
            DeQuantStub QConfig QuantStub convert fuse_modules get_default_qconfig prepare prepare_qat quantize_dynamic
        """,
    },
    "floats of 8 bits, and complex numbers of 32": {
        "": "chalf complex32 float8_e4m3fn float8_e5m2 float8_e8m0fnu",
    },
    "FSDP, DTensor and sharded checkpoints": {
        "distributed": "DeviceMesh init_device_mesh",
        "distributed._composable": "",
        "distributed._composable.fsdp": "FSDPModule MixedPrecisionPolicy fully_shard",
        "distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
        "distributed._tensor": f"DTensor distribute_tensor {_PLACEMENTS}",
        "distributed._tensor.experimental": "implicit_replication",
        "distributed.algorithms._checkpoint": "",
        "distributed.algorithms._checkpoint.checkpoint_wrapper": """
            CheckpointImpl CheckpointWrapper apply_activation_checkpointing checkpoint_wrapper
        """,
        "distributed.checkpoint": "FileSystemReader FileSystemWriter load save",
        "distributed.checkpoint.state_dict": """
            StateDictOptions=_for_libraries.whole_state get_model_state_dict=_for_libraries.whole_state
            set_model_state_dict=_for_libraries.whole_state get_optimizer_state_dict set_optimizer_state_dict
        """,
        "distributed.device_mesh": "DeviceMesh init_device_mesh",
        "distributed.fsdp": """
            BackwardPrefetch CPUOffload CPUOffloadPolicy FSDPModule FullStateDictConfig FullyShardedDataParallel
            MixedPrecision MixedPrecisionPolicy OffloadPolicy ShardingStrategy StateDictType fully_shard
            register_fsdp_forward_method
        """,
        "distributed.fsdp.fully_sharded_data_parallel": """
            FullStateDictConfig FullyShardedDataParallel ShardingStrategy StateDictType
        """,
        "distributed.fsdp.wrap": "ModuleWrapPolicy size_based_auto_wrap_policy transformer_auto_wrap_policy",
        "distributed.tensor": f"DTensor DeviceMesh distribute_tensor {_PLACEMENTS}",
        "distributed.tensor._utils": "compute_local_shape_and_global_offset",
        "distributed.tensor.placement_types": f"_StridedShard {_PLACEMENTS}",
    },
    "torchrun, RPC, and messages between some of the ranks": {
        "_C._distributed_rpc": "_is_current_rpc_agent_set?",
        "distributed": """
            FileStore P2POp Store TCPStore all_to_all all_to_all_single batch_isend_irecv get_global_rank
            get_process_group_ranks irecv is_torchelastic_launched? isend new_group recv reduce_scatter send
        """,
        "distributed.algorithms": "Join",
        "distributed.algorithms.join": "Join Joinable",
        "distributed.elastic": "",
        "distributed.elastic.multiprocessing": "",
        "distributed.elastic.multiprocessing.errors": "ChildFailedError @record",
        "distributed.nn": "",
        "distributed.nn.functional": "all_gather all_reduce",
        "distributed.optim": "DistributedOptimizer PostLocalSGDOptimizer ZeroRedundancyOptimizer",
        "distributed.rpc": "init_rpc is_available? rpc_async shutdown",
        "futures": "Future collect_all",
    },
    "__torch_dispatch__": {
        "_C": "_len_torch_dispatch_stack?",
        "nn.utils._per_sample_grad": "call_for_per_sample_grads",
        "utils._python_dispatch": "TorchDispatchMode is_in_torch_dispatch_mode? is_traceable_wrapper_subclass?",
    },
    "nested tensors": {
        "nested": "as_nested_tensor nested_tensor",
    },
    "flex attention": {
        "nn.attention.flex_attention": """
            AuxRequest BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask flex_attention
        """,
    },
    "data pipes": {
        "utils.data": "IterDataPipe MapDataPipe @functional_datapipe",
        "utils.data.datapipes": "",
        "utils.data.datapipes.iter": "Batcher",
        "utils.data.datapipes.iter.combinatorics": "ShufflerIterDataPipe",
    },
    "extensions that are compiled for PyTorch": {
        "_custom_ops": "",
        "utils.cpp_extension": "BuildExtension CUDAExtension CppExtension load load_inline",
    },
    "CUDA graphs, and streams for any device": {
        "": "Event Stream",
        "cuda": "CUDAGraph graph is_current_stream_capturing?",
    },
    "NVIDIA's profilers": {
        "autograd.profiler": "emit_nvtx",
        "cuda.nvtx": "mark! range_pop! range_push!",
        "profiler": "kineto_available?",
    },
    "devices other than the CPU and CUDA": {
        "mps": "device_count? empty_cache! is_available? manual_seed! synchronize",
        "mtia": "device_count? is_available?",
        "xpu": "device_count? empty_cache! is_available? is_initialized? manual_seed! manual_seed_all! synchronize",
    },
    "Intel's libraries and opt_einsum": {
        "backends.mkl": "is_available?",
        "backends.mkldnn": "is_available?",
        "backends.opt_einsum": "is_available?",
    },
}
