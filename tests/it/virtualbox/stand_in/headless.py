"""The stand-in's VM process. Like the real one it outlives its caller, but never the test."""

import fcntl
import marshal
import os
import select
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from qemu import Qemu, encoded
from registry import Failure, Record, set_state, state_of
from settings import media

KEYBOARD_QUEUE = 64
RULE = "!" * 70


class Refused(Exception):
    """Its arguments are the words and the code of an API error."""


class Headless:
    def __init__(self, vm: Record, serial: str) -> None:
        self.vm = vm
        self.keys: list[int] = []
        self.resumes = 0
        self.has_halted = False
        # The count of resumes at which a graphics mode was first seen.
        self.graphics_since: int | None = None
        settings = vm["settings"]
        # Any other way to boot finds no kernel.
        boots_dvd = settings["firmware"] == "BIOS" and settings["boot1"] in ("dvd", "floppy")
        drives = [medium for kind, medium in media(vm) if kind == "dvddrive" and boots_dvd]
        self.qemu = Qemu(int(settings["memory"]), "".join(drives[:1]).replace("emptydrive", ""), serial)
        Path("VBox.log").write_text("", encoding="utf-8")
        self.change("POWERING_ON", "RUNNING", "running")

    def log(self, text: str) -> None:
        with open("VBox.log", "a", encoding="utf-8") as log:
            log.writelines(f"00:00:01.000000 {line}\n" for line in text.splitlines())

    def change(self, old: str, new: str, state: str) -> None:
        self.log(f"Changing the VM state from '{old}' to '{new}'")
        set_state(self.vm, state)

    def end(self, state: str) -> None:
        self.qemu.kill()
        self.change("POWERING_OFF", "OFF", state)

    def watch(self) -> None:
        """Acts on what the guest did, and hands it the next scancode."""
        is_full = self.qemu.inb(0x64) & 1
        reason, self.qemu.shutdown_reason = self.qemu.shutdown_reason, ""
        if reason == "guest-shutdown":
            self.end("poweroff")
        elif reason:
            is_triple_fault = "Triple fault" in Path("resets.log").read_text(encoding="utf-8")
            if is_triple_fault and self.vm["settings"]["triplefaultreset"] == "off":
                self.meditate()
            elif not is_triple_fault and self.vm.get("extra", {}).get("VBoxInternal/PDM/HaltOnReset") == "1":
                self.log("Reset initiated by keyboard controller")
                self.has_halted = True
            else:
                self.change("RUNNING", "RESETTING", state_of(self.vm))
                self.qemu.call("system_reset")
                self.qemu.call("cont")
        elif self.keys and not is_full and state_of(self.vm) == "running":
            self.qemu.outb(0x64, 0xD2)
            self.qemu.outb(0x60, self.keys.pop(0))

    def meditate(self) -> None:
        """The history names no exception, as when the processor delivers them itself."""
        self.change("RUNNING", "GURU_MEDITATION", "gurumeditation")
        self.log(
            f"{RULE}\n!!\n!!         VCPU0: Guru Meditation 1155 (VINF_EM_TRIPLE_FAULT)\n!!\n"
            f"!! {{cpumguest, verbose}}\n!!\n{self.qemu.cpumguest()}!!\n"
            "!! {exits}\n!!\nCPU[0]: VM-exit history:\n   Exit No.:     TSC timestamp / delta    RIP (Flat/*)\n"
            f"   9: 0x0000000000000009/+0   0000000000000000  0x1002 VMX_EXIT_TRIPLE_FAULT - 2 - Triple fault.\n{RULE}"
        )

    def require(self, wanted: str) -> None:
        if (state := state_of(self.vm)) != wanted:
            words = "Already paused" if state == "paused" else f"Invalid machine state: {state}"
            raise Refused(words, "VBOX_E_INVALID_VM_STATE")

    def info(self, item: str) -> str:
        handlers: dict[str, Callable[[], str]] = {
            "cpumguest verbose": self.qemu.cpumguest,
            "vgatext screen": self.qemu.vgatext,
            "vgacr": self.qemu.vgacr,
            "vgagr": self.qemu.vgagr,
            "vbe": self.qemu.vbe,
            "pic": self.qemu.pic,
            "ps2c": self.qemu.ps2c,
            "ps2k": lambda: f"Command queue: 0 items (4 max)\nInput queue  : {len(self.keys)} items (64 max)\n",
        }
        if item not in handlers:
            raise Refused("DBGFR3Info failed with VERR_FILE_NOT_FOUND", "NS_ERROR_FAILURE")
        return handlers[item]()

    def screenshot(self, path: str) -> None:
        """A graphics mode can be drawn only after the guest has run in it."""
        if not self.qemu.cells():
            if self.graphics_since is None:
                self.graphics_since = self.resumes
            if self.graphics_since == self.resumes:
                raise Refused("Screenshot is not possible at this time", "NS_ERROR_UNEXPECTED")
        if state_of(self.vm) == "gurumeditation" and self.qemu.cells():
            # The real display stays at a frame from before the kernel wrote.
            Path(path).write_bytes(encoded(720, [bytearray(3 * 720)] * 400))
            return
        Path(path).write_bytes(self.qemu.png(blink_is_dark=self.resumes % 3 != 0))

    def act(self, action: str, *args: str) -> str:
        match action:
            case "info":
                return self.info(*args)
            case "pause":
                self.require("running")
                self.qemu.call("stop")
                self.watch()
                self.require("running")
                self.qemu.call("stop")
                self.change("RUNNING", "SUSPENDED", "paused")
            case "resume":
                self.require("paused")
                self.resumes += 1
                if not self.has_halted:
                    self.qemu.call("cont")
                self.change("SUSPENDED", "RUNNING", "running")
            case "acpipowerbutton":
                self.require("running")
                self.qemu.call("system_powerdown")
            case "keys" if state_of(self.vm) == "running":
                self.keys = (self.keys + [int(byte, 16) for byte in args])[:KEYBOARD_QUEUE]
            case "screenshot":
                self.screenshot(*args)
            case "core" if os.path.exists(args[0]):
                raise Refused("DBGFR3CoreWrite failed with VERR_ALREADY_EXISTS", "NS_ERROR_FAILURE")
            case "core":
                Path(args[0]).write_bytes(self.qemu.core())
            case "end":
                self.end(*args)
        return ""

    def serve(self, listener: socket.socket) -> None:
        while self.qemu.process.returncode is None:
            is_typing = self.keys and state_of(self.vm) == "running"
            wait = 0.005 if is_typing or self.qemu.shutdown_reason else None
            ready, _, _ = select.select([listener, self.qemu.monitor], [], [], wait)
            self.watch()
            if listener in ready and self.qemu.process.returncode is None:
                with listener.accept()[0] as connection, connection.makefile("rb") as request:
                    try:
                        reply = {"text": self.act(*marshal.load(request))}
                    except Refused as refused:
                        reply = dict(zip(("error", "code"), refused.args, strict=True))
                    connection.sendall(marshal.dumps(reply))


def end_with_the_test(lifeline: str, qemu: Qemu) -> None:
    """The test holds a lock on `lifeline`, which the system takes from it however it ends."""
    try:
        with open(lifeline, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
    finally:
        qemu.kill()
        os._exit(0)


def start(vm: Record, serial: str, lifeline: str) -> None:
    """Returns once the VM runs."""
    os.chdir(vm["folder"])
    started, announce = os.pipe()
    if os.fork():
        os.close(announce)
        if not os.read(started, 1):
            words = f"The virtual machine '{vm['name']}' has terminated unexpectedly during startup with exit code 1"
            raise Failure(words, "NS_ERROR_FAILURE")
        return
    os.setsid()
    errors = os.open("errors.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(errors, 1)
    os.dup2(errors, 2)
    # The caller's lock on the list of calls must not live on here.
    os.closerange(3, announce)
    Path("socket").unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("socket")
    listener.listen()
    try:
        machine = Headless(vm, serial)
        try:
            threading.Thread(target=end_with_the_test, args=(lifeline, machine.qemu), daemon=True).start()
            os.write(announce, b"!")
            machine.serve(listener)
        finally:
            machine.qemu.kill()
    except (OSError, EOFError):
        set_state(vm, "aborted")
    finally:
        os._exit(0)
