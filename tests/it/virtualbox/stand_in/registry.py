"""The stand-in's VMs on disk, and its errors in VBoxManage's words.

Every call starts Python anew, so what it always runs avoids `json`, `socket` and `typing`: they triple its time.
"""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Record = dict[str, "Any"]

CODES = {
    "VBOX_E_OBJECT_NOT_FOUND": 0x80BB0001,
    "VBOX_E_INVALID_VM_STATE": 0x80BB0002,
    "VBOX_E_VM_ERROR": 0x80BB0003,
    "VBOX_E_FILE_ERROR": 0x80BB0004,
    "VBOX_E_INVALID_OBJECT_STATE": 0x80BB0007,
    "VBOX_E_OBJECT_IN_USE": 0x80BB000C,
    "NS_ERROR_FAILURE": 0x80004005,
    "NS_ERROR_UNEXPECTED": 0x8000FFFF,
}
LIVE = ("running", "paused", "gurumeditation")


class Failure(Exception):
    """An error of VirtualBox's API if it has a code, else one of VBoxManage itself."""

    def __init__(self, words: str, code: str = "", status: int = 1) -> None:
        lines = [words]
        if code:
            lines.append(f"Details: code {code} ({CODES[code]:#x}), component MachineWrap, callee nsISupports")
        super().__init__("".join(f"VBoxManage: error: {line}\n" for line in lines))
        self.status = status


def syntax(words: str) -> Failure:
    return Failure(words, status=2)


def read_text(path: str, default: str = "") -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.read()
    except FileNotFoundError:
        return default


def write_text(path: str, text: str) -> None:
    temporary = f"{path}.{os.getpid()}"
    with open(temporary, "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(temporary, path)


def state_of(vm: Record) -> str:
    """A file of its own, which the VM's process also writes."""
    return read_text(f"{vm['folder']}/state", "poweroff")


def set_state(vm: Record, state: str) -> None:
    write_text(f"{vm['folder']}/state", state)


class Registry:
    """One user's VMs. `root` is the test's folder, with the knobs that it has set."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.home = f"{os.environ['HOME']}/.config/VirtualBox"
        os.makedirs(self.home, exist_ok=True)
        self.stored = read_text(f"{self.home}/vms")
        self.vms: list[Record] = marshal.loads(bytes.fromhex(self.stored)) if self.stored else []
        self.knobs: Record = {}
        if knobs := read_text(f"{root}/knobs.json"):
            import json

            self.knobs = json.loads(knobs)
        self.version_text: str = self.knobs.get("version", "7.2.4")
        self.version = tuple(map(int, self.version_text.split(".")))

    def save(self) -> None:
        if (text := marshal.dumps(self.vms, 2).hex()) != self.stored:
            write_text(f"{self.home}/vms", text)

    def find(self, name: str) -> Record:
        for vm in self.vms:
            if name in (vm["name"], vm["uuid"]):
                return vm
        raise Failure(f"Could not find a registered machine named '{name}'", "VBOX_E_OBJECT_NOT_FOUND")

    def lock(self, name: str, how: str = "for a session (or being unlocked)") -> Record:
        """After a power-off the lock lingers, for as many calls as `lock` counts."""
        vm = self.find(name)
        if state_of(vm) in LIVE or vm["lock"]:
            vm["lock"] = max(vm["lock"] - 1, 0)
            raise Failure(f"The machine '{vm['name']}' is already locked {how}", "VBOX_E_INVALID_OBJECT_STATE")
        return vm

    def mutable(self, name: str) -> Record:
        vm = self.lock(name)
        if state_of(vm) == "saved":
            raise Failure("The machine is not mutable (state is Saved)", "VBOX_E_INVALID_VM_STATE")
        return vm

    def check_writable(self, path: str) -> None:
        """Behind sudo, only what setfacl has granted can be written."""
        user = os.environ.get("STAND_IN_USER")
        target = path if os.path.exists(path) else os.path.dirname(path)
        granted = not user or f"u:{user}:rwX {target}" in read_text(f"{self.root}/acl").splitlines()
        if not (os.path.isabs(path) and os.path.exists(target) and granted):
            raise Failure(f"Failed to create file '{path}' (VERR_ACCESS_DENIED)")
