"""The settings of the CORF family. Each method and the papers' preset are values of one `Config`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxau.core.arrays import Settings, static, traced
from jaxau.core.field import Penalties, Spec
from jaxau.core.ordinal import PHASE_LEVELS
from jaxau.errors import InputError

KERNELS = ("auto", "chi", "intersection", "rbf", "linear")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The default is Lap-KCORF with every extension; `Config.paper()` has none.

    Attributes:
        laplacian: Weights to try on the Laplacian penalty (lambda 1 of Eq. 10).
        ridge: Weights to try on the kernel weights (lambda 2).
        other: Weights to try on the remaining parameters (lambda 3). Validation subjects choose
            among all combinations of the three. Each is a number or several; new values never recompile.
        active_weight: How much more the marginals of active phases count in decoding.
        width: RBF width, as a multiple of the mean squared distance between bases.
        task: "phase", or "intensity" for the six plain levels 0 to 5.
        kernel: "chi", "intersection", "rbf" or "linear". "auto" is CHI for histograms, else RBF.
        num_bases: Kernel bases, drawn evenly from the states.
        context_bases: The same for the RBF kernel over context.
        ordinal: False makes a plain CRF.
        pca: Share of the variance that PCA keeps; None for no PCA unless features are wide.
        calibrate: Take features relative to the person's neutral face.
        context: Let each frame see its neighbours.
        transition_bias: Learn a constant for each pair of states.
        grammar: Allow only the steps of the phase grammar and those in the training labels.
        state_term: Add a linear term for each state beside the ordinal one.
        framewise: Weight of each frame's own likelihood, beside that of the chain. It fades as labels grow.
        decoding: "viterbi", or "marginal" for the legal path of greatest summed marginals.
        kernel_norm: The ridge is the kernel's norm, not the paper's |alpha|^2.
        refit: After tuning, train on the training and validation subjects together.
        zeros: Train and score on label 0 too. The intensity paper leaves it out.
        steps: Most loss evaluations in each of the three training stages.
        parallel: Use the associative scan. None chooses it on accelerators.
    """

    laplacian: float | tuple[float, ...] = (1e-3,)
    ridge: float | tuple[float, ...] = (3e-4, 3e-3, 3e-2)
    other: float | tuple[float, ...] = (1e-5,)
    active_weight: float = 1.5
    width: float = 1.0
    task: Literal["phase", "intensity"] = static("phase")
    kernel: str = static("auto")
    num_bases: int = static(300)
    context_bases: int = static(128)
    ordinal: bool = static(True)
    pca: float | None = static(None)
    calibrate: bool = static(True)
    context: bool = static(True)
    transition_bias: bool = static(True)
    grammar: bool = static(True)
    state_term: bool = static(True)
    decoding: str = static("marginal")
    kernel_norm: bool = static(True)
    refit: bool = static(True)
    zeros: bool = static(True)
    steps: tuple[int, int, int] = static((20, 10, 300))
    parallel: bool | None = static(None)
    framewise: float = static(0.25)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The model, decoding and protocol of Rudovic et al."""
        extensions = ("calibrate", "context", "transition_bias", "grammar", "state_term", "kernel_norm", "refit")
        preset: dict[str, Any] = dict.fromkeys(extensions, False)
        preset |= {
            "decoding": "viterbi",
            "framewise": 0.0,
            "steps": (20, 10, 70),
            "laplacian": (1e-3, 3e-2),
            "ridge": (1e-6, 1e-4, 1e-2),
        }
        preset["zeros"] = changes.get("task") != "intensity"
        return cls(**preset | changes)

    def settings(self) -> Penalties:
        """Every combination of the three penalties, from the strongest ridge to the weakest."""
        ridge, laplacian, other = (
            -jnp.sort(-jnp.asarray(grid, jnp.float32).ravel()) for grid in (self.ridge, self.laplacian, self.other)
        )
        ridge, laplacian, other = (grid.ravel() for grid in jnp.meshgrid(ridge, laplacian, other, indexing="ij"))
        return Penalties(laplacian, ridge, other)

    def tuned(self, infos: Sequence[Any]) -> Self:
        best = np.mean([info.merit for info in infos], axis=0).argmax()
        return self.replace(**{name: (float(grid[best]),) for name, grid in infos[0].penalties._asdict().items()})

    @property
    def levels(self) -> tuple[int, ...]:
        return PHASE_LEVELS if self.task == "phase" else tuple(range(6))

    def spec(self) -> Spec:
        """The terms of the field."""
        edge = "none" if not self.ordinal else "features" if self.kernel == "linear" else "score"
        plain = not self.ordinal
        terms = (self.ordinal, self.state_term or plain, edge, self.transition_bias or plain)
        return Spec(self.levels, *terms, self.parallel, framewise=self.framewise)

    def check(self, histograms: bool) -> None:
        """Refuse settings that make no sense, before anything is compiled."""
        if self.kernel not in KERNELS:
            raise InputError(f"kernel={self.kernel!r} is unknown. Choose from {', '.join(KERNELS)}.")
        if self.kernel in ("chi", "intersection") and not histograms:
            raise InputError(f"kernel={self.kernel!r} needs histograms. Use LBP features, or kernel='rbf'.")
        if self.decoding not in ("viterbi", "marginal"):
            raise InputError(f"decoding={self.decoding!r} is unknown. Choose 'viterbi' or 'marginal'.")
        for name in ("laplacian", "ridge", "other"):
            grid = getattr(self, name)
            if not traced(grid) and not (np.size(grid) and np.min(grid) >= 0):
                raise InputError(f"{name}={grid!r} must be a weight, or several to try, and none below 0.")
        if min(self.num_bases, self.context_bases) < 2 or (not traced(self.width) and self.width <= 0):
            raise InputError("num_bases must be at least 2, and width above 0.")

    def uses_histograms(self, ndim: int) -> bool:
        """Whether features of this rank go through an intersection kernel."""
        return ndim == 3 and self.kernel in ("auto", "chi", "intersection")
