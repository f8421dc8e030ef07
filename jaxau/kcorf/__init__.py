"""Lap-KCORF (Rudovic et al.) and its family: KCORF, Lap-CORF, CORF and the plain CRF.

`fit`, `decode` and `infer` are pure functions of a `Batch`, for use under `jit`, `vmap` and `shard_map`.
`fit` and `predict` also take datasets.
"""

from jaxau import dispatch
from jaxau.kcorf import train
from jaxau.kcorf.config import Config
from jaxau.kcorf.encoders import encode
from jaxau.kcorf.model import Inference, Model, decode, infer
from jaxau.kcorf.train import Info, macro_f1

__all__ = ["Config", "Inference", "Info", "Model", "decode", "encode", "fit", "infer", "macro_f1", "predict"]

fit = dispatch.fits_datasets(train.fit)
predict = dispatch.predicts_datasets(decode)
