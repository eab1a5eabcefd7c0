from .evaluation import evaluate as evaluate
from .model.files import load_model as load_model
from .model.versions import list_models as list_models
from .relabelling import relabel as relabel
from .relabelling import use_model as use_model
from .report.audit import audit as audit
from .training import train as train
