"""A Keras network exported as an ONNX graph, which runs without TensorFlow."""

import os
from functools import cached_property
from typing import Any

from db.support.arrays import Array

OPSET = 17


def export_graph(network: Any) -> bytes:
    """The network as it predicts, with its inputs and outputs in order. It loads TensorFlow."""
    import tensorflow as tf
    import tf2onnx

    def predict(*inputs: Any) -> Any:
        return network(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

    signature = [
        tf.TensorSpec(given.shape, given.dtype, name=f"input_{index}")
        for index, given in enumerate(network.inputs)
    ]
    traced = tf.function(predict, autograph=False)
    return tf2onnx.convert.from_function(traced, signature, opset=OPSET)[0].SerializeToString()


class Graph:
    """An exported network. It starts no thread, so a process may be forked while it has one."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __call__(self, *inputs: Array) -> list[Array]:
        """The outputs. A ValueError if the graph is damaged, or the inputs do not fit it."""
        try:
            names = (given.name for given in self._session.get_inputs())
            return self._session.run(None, dict(zip(names, inputs, strict=True)))
        except Exception as error:  # The runtime's errors have no narrower base in common.
            raise ValueError(f"The exported graph does not run: {error}") from error

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Graph, (self.data,)

    @cached_property
    def _session(self) -> Any:
        # Only this variable keeps the runtime from sending usage reports to its maker.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(
            self.data, options, ["CPUExecutionProvider"], enable_fallback=0
        )
