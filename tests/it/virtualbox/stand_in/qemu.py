"""A QEMU without a network, and its devices as VirtualBox's debugger describes them."""

import json
import re
import socket
import struct
import subprocess
import zlib
from pathlib import Path
from typing import Any

COLUMNS, ROWS = 80, 25


def encoded(width: int, lines: list[bytearray]) -> bytes:
    """A PNG file of these rows of RGB pixels."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, len(lines), 8, 2, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + line for line in lines), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND")


class Qemu:
    def __init__(self, megabytes: int, iso: str, serial: str) -> None:
        self.megabytes = megabytes
        self.monitor, theirs = socket.socketpair()
        # So much video memory puts the framebuffer at 0xE0000000, where VirtualBox has it.
        fixed = (
            f"qemu-system-i386 -accel tcg -display none -nodefaults -nic none -M pc,smm=off -m {megabytes} -boot d "
            "-device VGA,vgamem_mb=256 -no-reboot -no-shutdown -d cpu_reset -D resets.log "
            f"-chardev socket,id=q,fd={theirs.fileno()} -mon q,mode=control"
        )
        devices = ["-cdrom", iso.replace(",", ",,")] if iso else []
        devices += ["-serial", serial] if serial else []
        self.process = subprocess.Popen(fixed.split() + devices, pass_fds=[theirs.fileno()])
        theirs.close()
        self.unread = b""
        self.shutdown_reason = ""
        self.call("qmp_capabilities")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def call(self, command: str, **arguments: Any) -> Any:
        self.monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        while True:
            while b"\n" not in self.unread:
                if not (received := self.monitor.recv(1 << 16)):
                    raise EOFError("QEMU ended")
                self.unread += received
            line, self.unread = self.unread.split(b"\n", 1)
            message = json.loads(line)
            if message.get("event") == "SHUTDOWN":
                self.shutdown_reason = message["data"]["reason"]
            elif "return" in message or "error" in message:
                return message.get("return")

    def human(self, command: str) -> str:
        return str(self.call("human-monitor-command", **{"command-line": command}))

    def inb(self, port: int) -> int:
        return int(self.human(f"i /b {port}").split("=")[1], 16)

    def outb(self, port: int, value: int) -> None:
        self.human(f"o /b {port} {value}")

    def indexed(self, port: int, indexes: range) -> list[int]:
        """Reads VGA registers, and leaves the guest's index as it was."""
        before = self.inb(port)
        values = []
        for index in indexes:
            self.outb(port, index)
            values.append(self.inb(port + 1))
        self.outb(port, before)
        return values

    def memory(self, address: int, size: int) -> bytes:
        self.call("pmemsave", val=address, size=size, filename="memory")
        return Path("memory").read_bytes()

    def cells(self) -> bytes:
        """The visible text page; nothing in a graphics mode."""
        if self.indexed(0x3CE, range(6, 7))[0] & 1:
            return b""
        high, low = self.indexed(0x3D4, range(0x0C, 0x0E))
        return self.memory(0xB8000 + 2 * (high << 8 | low), 2 * COLUMNS * ROWS)

    def vgatext(self) -> str:
        if not (cells := self.cells()):
            return "Not in text mode!\n"
        text = "".join(chr(code) if 0x20 <= code < 0x7F else "." for code in cells[::2])
        rows = [text[start : start + COLUMNS] for start in range(0, len(text), COLUMNS)]
        return "\n".join(["-" * 36 + " 80x25 " + "-" * 37, *rows, "-" * COLUMNS, ""])

    def vgacr(self) -> str:
        values = enumerate(self.indexed(0x3D4, range(0x09, 0x10)), 0x09)
        return "VGA CRTC (3D5): CRTC index 3D4:0F\n" + "".join(f" CR{n:02X}:{value:02X}" for n, value in values) + "\n"

    def vgagr(self) -> str:
        (mode,) = self.indexed(0x3CE, range(5, 6))
        return f"VGA Graphics Controller (3CF): GR index 3CE:05\n GR05:{mode:02X}\n"

    def vbe(self) -> str:
        before = self.human("i /h 0x1ce").split("=")[1].strip()
        self.human("o /h 0x1ce 4")
        is_enabled = int(self.human("i /h 0x1cf").split("=")[1], 16) & 1
        self.human(f"o /h 0x1ce {before}")
        return "LFB at 00000000e0000000\n" + ("VBE state (chip ID 0xb0c4):\n" if is_enabled else "VBE disabled\n")

    def pic(self) -> str:
        found = re.findall(r"pic(\d): irr=(..) imr=(..) isr=(..) .*irq_base=(..)", self.human("info pic"))
        return "".join(
            f"PIC{n}:\n IMR :{imr} ISR   :{isr} IRR   :{irr} LIRR:00\n Base:{base} PriAdd:00 RegSel:00\n"
            for n, irr, imr, isr, base in sorted(found)
        )

    def ps2c(self) -> str:
        head = "Keyboard controller: Active command 00, DBB out 00, translation on\n"
        return f"{head}Mode: 45 ( KBD_INT SYS KCC  )\nStatus: {self.inb(0x64):02X} (  )\n"

    def cpumguest(self) -> str:
        dump = self.human("info registers").lower()
        value = dict(re.findall(r"(\w+) *= *([0-9a-f]+)", dump))
        table = {name: f"{base:0>16}:{size[4:]}" for name, base, size in re.findall(r"(.dt)= +(\w+) (\w+)\r", dump)}

        def fields(names: str) -> str:
            return " ".join(f"{name}={value[name]}" for name in names.split())

        def segment(name: str) -> str:
            return f"{name}={{{value[name.strip()]} base=0000000000000000 limit=ffffffff flags=0000c093}}"

        return (
            f"Guest CPUM (VCPU 0) state:\n{fields('eax ebx ecx edx esi edi')}\n{fields('eip esp ebp')} iopl=0\n"
            f"{segment('cs')}\n{segment('ds')}\n{segment('gs')} {fields('cr0 cr2')}\n"
            f"{segment('ss')} {fields('cr3 cr4')}\ngdtr={table['gdt']}  idtr={table['idt']}  eflags={value['efl']}\n"
            f"{segment('tr  ')}\nSysEnter={{cs=0000 eip=00000000 esp=00000000}}\n"
        )

    def png(self, blink_is_dark: bool) -> bytes:
        """Unlike QEMU, VirtualBox takes an attribute's top bit for blinking."""
        self.call("screendump", filename="screen.ppm")
        _, size, _, pixels = Path("screen.ppm").read_bytes().split(b"\n", 3)
        width, height = map(int, size.split())
        lines = [bytearray(pixels[3 * width * y : 3 * width * (y + 1)]) for y in range(height)]
        for index, attribute in enumerate(self.cells()[1::2] if blink_is_dark else b""):
            if attribute & 0x80:
                left, top = 27 * (index % COLUMNS), 16 * (index // COLUMNS)
                for line in lines[top : top + 16]:
                    line[left : left + 27] = lines[top][left + 24 : left + 27] * 9
        return encoded(width, lines)

    def core(self) -> bytes:
        """An ELF64 core with one segment, for all RAM."""
        size = self.megabytes << 20
        header = struct.pack("<4s3B9x2HI3QI6H", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
        return header + struct.pack("<2I6Q", 1, 4, 120, 0, 0, size, size, 0) + self.memory(0, size)
