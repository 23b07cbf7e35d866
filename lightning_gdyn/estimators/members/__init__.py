"""A blend's members, one file each."""

from lightning_gdyn.estimators.members.boosting import Boosting
from lightning_gdyn.estimators.members.class_names import ClassNames
from lightning_gdyn.estimators.members.cross_fitted import CrossFitted
from lightning_gdyn.estimators.members.kernel_ridge import KernelRidge
from lightning_gdyn.estimators.members.label_spreading import LabelSpreading
from lightning_gdyn.estimators.members.line import Line
from lightning_gdyn.estimators.members.member import Member
from lightning_gdyn.estimators.members.stopped_rp import StoppedRP

__all__ = ["Boosting", "ClassNames", "CrossFitted", "KernelRidge", "LabelSpreading", "Line", "Member", "StoppedRP"]
