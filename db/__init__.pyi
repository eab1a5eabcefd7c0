from .workspace import Workspace as Workspace
from .workspace import open_or_create as open_or_create
