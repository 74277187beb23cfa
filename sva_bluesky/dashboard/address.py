"""Where a folder's dashboard is, for `sva status` and for Python clients."""

import json
import os
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

FILE = "dashboard.json"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    token: str
    folder: str
    live: bool = True

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}/?token={self.token}"

    def leave(self) -> None:
        """In a file that only its owner can read."""
        handle, draft = tempfile.mkstemp(prefix=".dashboard", dir=self.folder)
        with os.fdopen(handle, "w") as file:
            json.dump(asdict(self), file)
        os.replace(draft, Path(self.folder, FILE))

    @classmethod
    def of(cls, folder: Path) -> "Address | None":
        """None for a file that came with a copy of the folder, or that others could have read or written."""
        with suppress(FileNotFoundError, ValueError, TypeError), (folder / FILE).open("rb") as file:
            about, address = os.fstat(file.fileno()), cls(**json.load(file))
            if about.st_uid == os.getuid() and not about.st_mode & 0o077 and address.folder == str(folder):
                return address
        return None
