"""Store what Google's own runtime gives for the pictures that the tests draw.

python experiments/reference_outputs.py tests/reference.npz

Run it in an environment of its own, with mediapipe==0.10.14, ai-edge-litert and numpy<2. It does not use jaxau.
"""

import sys
from pathlib import Path

import numpy as np


def drawing(size):
    """A shaded face with brows, eyes, nose and lips, as RGB bytes (size, size, 3)."""
    y, x = np.mgrid[:size, :size] / size - 0.5
    image = np.dstack([70 + 60 * x, 90 + 40 * y, 120 + 20 * np.sin(9 * x)])
    for across, down, width, height, colour in (
        (0, -0.08, 0.3, 0.36, (60, 40, 30)),
        (0, 0.01, 0.255, 0.345, (222, 172, 145)),
        (0.11, -0.125, 0.07, 0.014, (80, 55, 40)),
        (0.11, -0.06, 0.058, 0.028, (110, 75, 65)),
        (0.11, -0.056, 0.05, 0.02, (238, 232, 228)),
        (0.105, -0.058, 0.022, 0.022, (50, 40, 35)),
        (0, 0.075, 0.055, 0.02, (185, 130, 110)),
        (0.025, 0.082, 0.013, 0.007, (90, 55, 50)),
        (0, 0.18, 0.095, 0.034, (180, 95, 95)),
        (0, 0.177, 0.09, 0.005, (90, 40, 40)),
    ):
        radius = np.hypot((np.abs(x) - across) / width, (y - down) / height)[..., None]
        cover = np.clip((1 - radius) * min(width, height) * 120 + 0.5, 0, 1)
        image = image * (1 - cover) + cover * np.array([[colour]]) * (1 - 0.15 * radius**2 + 0.2 * x[..., None])
    return image.round().astype(np.uint8)


_MESH_OF_WHOLE_PICTURE = """
input_stream: "image" input_stream: "square" input_side_packet: "attention" output_stream: "points"
node {
  calculator: "FaceLandmarkCpu" input_stream: "IMAGE:image" input_stream: "ROI:square"
  input_side_packet: "WITH_ATTENTION:attention" output_stream: "LANDMARKS:points"
}
"""


def main():
    import mediapipe
    from ai_edge_litert.interpreter import Interpreter
    from mediapipe.framework.formats.rect_pb2 import NormalizedRect
    from mediapipe.python.solution_base import SolutionBase

    with SolutionBase(graph_config=_MESH_OF_WHOLE_PICTURE, side_inputs={"attention": True}) as graph:
        found = graph.process(
            {"image": drawing(192), "square": NormalizedRect(x_center=0.5, y_center=0.5, width=1, height=1)}
        )
    outputs = {"mesh": np.float32([(p.x, p.y, p.z) for p in found.points.landmark])}
    for name, size in (("short_range", 128), ("full_range_sparse", 192)):
        network = Interpreter(
            str(Path(mediapipe.__file__).parent / f"modules/face_detection/face_detection_{name}.tflite")
        )
        network.allocate_tensors()
        network.set_tensor(network.get_input_details()[0]["index"], np.float32(drawing(size)[None] / 127.5 - 1))
        network.invoke()
        boxes, odds = (network.get_tensor(output["index"])[0] for output in network.get_output_details())
        outputs |= {f"{name}.odds": odds[:, 0], f"{name}.box": boxes[odds.argmax()]}
    np.savez_compressed(sys.argv[1], **outputs)


if __name__ == "__main__":
    main()
