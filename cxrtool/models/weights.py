"""Which pretrained weights a run has. A workspace keeps a copy, so that cluster jobs and exports need no network."""

from pathlib import Path

from cxrtool.models.registry import BACKBONES, BackboneSpec
from cxrtool.records import Record
from cxrtool.store.entry import Entry
from cxrtool.store.keys import key_of
from cxrtool.store.workspace import Workspace


class Backbone(Record, frozen=True, omit_defaults=True):
    name: str
    weights: str  # The SHA-256 of their file. It is a name on Hugging Face before a run starts, and in format 1.
    own_spec: BackboneSpec | None = None  # From the model's own configuration, unless it is built in.

    @property
    def spec(self) -> BackboneSpec:
        return self.own_spec or BACKBONES[self.name]

    @property
    def is_on_hub(self) -> bool:
        return "/" in self.weights

    @property
    def suffix(self) -> str:
        return ".onnx" if self.spec.is_onnx else ".safetensors"

    def entry(self, workspace: Workspace) -> Entry:
        return Entry(workspace, "backbones", key_of(self))

    def file(self, workspace: Workspace) -> Path:
        return self.entry(workspace).file(f"weights{self.suffix}")


class Origin(Record, frozen=True):
    """Where a backbone's weights came from."""

    source: str  # A name on Hugging Face, or a path.
    sha256: str
    revision: str = ""  # Their commit on Hugging Face.

    def __str__(self) -> str:
        """Without the folders of a path, as it goes into reports and exports."""
        if self.revision:
            return f"{self.source.partition('@')[0]} at revision {self.revision[:12]} (SHA-256 {self.sha256[:12]})"
        return f"{Path(self.source).name} (SHA-256 {self.sha256[:12]})"
