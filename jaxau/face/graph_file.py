"""Reading a TensorFlow Lite file: its operators in order, and its weights as float32 arrays."""

from typing import Any, NamedTuple

import numpy as np

_TYPES = {0: np.float32, 1: np.float16, 2: np.int32}
_OPTIONS = {"StrideW": "stride", "Padding": "valid", "FilterWidth": "size", "BlockSize": "size", "Axis": "axis"}


class Step(NamedTuple):
    """One operator. Tensors go by their numbers in the file, and `shape` is the output's."""

    operator: str
    inputs: tuple[int, ...]
    output: int
    shape: tuple[int, ...]
    options: dict[str, Any]
    relu: bool


class Graph(NamedTuple):
    """A network with one input."""

    steps: tuple[Step, ...]
    constants: dict[int, np.ndarray]
    input: int
    outputs: tuple[int, ...]


def _dense(values: np.ndarray, shape: np.ndarray, sparsity: Any) -> np.ndarray:
    """A tensor whose last axis is stored as compressed sparse rows."""
    import tflite

    def vector(kind: int, table: Any) -> np.ndarray:
        numbers = (None, tflite.Int32Vector, tflite.Uint16Vector, tflite.Uint8Vector)[kind]()  # type: ignore[misc]
        numbers.Init(table.Bytes, table.Pos)
        return numbers.ValuesAsNumpy().astype(int)

    last = sparsity.DimMetadata(len(shape) - 1)
    counts = np.diff(vector(last.ArraySegmentsType(), last.ArraySegments()))
    dense = np.zeros((len(counts), shape[-1]), values.dtype)
    dense[np.repeat(np.arange(len(counts)), counts), vector(last.ArrayIndicesType(), last.ArrayIndices())] = values
    return dense.reshape(shape)


def read_graph(content: bytes) -> Graph:
    """The network in a `.tflite` file. Steps that only unpack weights are carried out here."""
    import tflite
    from flatbuffers import flexbuffers

    model = tflite.Model.GetRootAs(content, 0)
    graph = model.Subgraphs(0)
    codes = map(model.OperatorCodes, range(model.OperatorCodesLength()))
    names = [(code.CustomCode() or b"").decode() or tflite.opcode2name(code.BuiltinCode()) for code in codes]
    kinds = {number: name for name, number in vars(tflite.BuiltinOptions).items() if isinstance(number, int)}
    steps, constants, computed = [], dict[int, np.ndarray](), {graph.Inputs(0)}

    def constant(number: int) -> np.ndarray:
        if number in constants:
            return constants.pop(number)
        tensor = graph.Tensors(number)
        values = model.Buffers(tensor.Buffer()).DataAsNumpy().view(_TYPES[tensor.Type()])
        shape = tensor.ShapeAsNumpy() if tensor.ShapeLength() else np.zeros(0, int)
        values = _dense(values, shape, tensor.Sparsity()) if tensor.Sparsity() else values.reshape(shape)
        return values.astype(np.float32) if values.dtype.kind == "f" else values

    for step in map(graph.Operators, range(graph.OperatorsLength())):
        name, inputs, output = names[step.OpcodeIndex()], step.InputsAsNumpy().tolist(), step.Outputs(0)
        if name in ("DEQUANTIZE", "DENSIFY"):
            constants[output] = constant(inputs[0])
            continue
        constants |= {number: constant(number) for number in inputs if number not in computed}
        computed.add(output)
        options, relu = {}, False
        if table := step.BuiltinOptions():
            stored = getattr(tflite, kinds[step.BuiltinOptionsType()])()
            stored.Init(table.Bytes, table.Pos)
            options = {ours: getattr(stored, theirs)() for theirs, ours in _OPTIONS.items() if hasattr(stored, theirs)}
            relu = hasattr(stored, "FusedActivationFunction") and stored.FusedActivationFunction() == 1
        elif step.CustomOptionsLength():
            options = flexbuffers.Loads(step.CustomOptionsAsNumpy().tobytes())
        shape = tuple(map(graph.Tensors(output).Shape, range(graph.Tensors(output).ShapeLength())))
        steps.append(Step(name, tuple(inputs), output, shape, options, relu))
    return Graph(tuple(steps), constants, graph.Inputs(0), tuple(graph.OutputsAsNumpy().tolist()))
