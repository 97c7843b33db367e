"""What code is compiled for: the CPU, and the layout of its input."""

import os
from dataclasses import dataclass
from enum import Enum
from functools import cache

import llvmlite.binding as llvm

from vedette.errors import UsageError

VECTOR_UNIT_VARIABLE = "VEDETTE_VECTOR_UNIT"
# What each value of that variable switches off, by the start of LLVM's feature names.
_SWITCHED_OFF = {
    "native": (),
    "avx2": ("avx512", "avx10", "evex", "amx", "avxvnni"),
    "sse": ("avx", "evex", "amx", "fma", "f16c", "vaes", "vpclmul", "xop", "sha512", "sm3", "sm4"),
}


class Layout(Enum):
    """How a batch of records lies in memory. Outputs always lie a record at a time."""

    ROWS = "rows"
    COLUMNS = "columns"
    SINGLE_ROWS = "single rows"  # as ROWS, but each is scored on its own, as on a device
    STREAMS = "streams"  # as SINGLE_ROWS, and each record names the state that it continues
    BYTE_STREAMS = "byte streams"  # the same, with uint8 values

    @property
    def has_slots(self) -> bool:
        return self in (Layout.STREAMS, Layout.BYTE_STREAMS)

    @property
    def dtype(self) -> str:
        return "uint8" if self is Layout.BYTE_STREAMS else "float32"


class Dot(Enum):
    """The CPU's best integer multiply-add, by what it takes from each 32-bit lane."""

    MIXED_BYTES = "four unsigned bytes times four signed bytes"
    SIGNED_BYTES = "four signed bytes times four signed bytes"
    HALVES = "two 16-bit integers times two"
    WORDS = "one integer times one"


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: tuple[str, ...] = ()
    abi: str = ""
    # The code is linked into another program: it judges one record, and its size matters.
    is_device: bool = False
    saves_flash: bool = False  # even where that costs time

    @property
    def is_c(self) -> bool:
        return not self.triple

    @property
    def has_linux(self) -> bool:
        return "-linux-" in self.triple

    @property
    def pointer_bytes(self) -> int:
        return 4 if self.triple.startswith(("thumb", "riscv32")) else 8

    @property
    def unit(self) -> str:
        for feature, unit in (("avx512bw", "avx512"), ("avx2", "avx2"), ("sse2", "sse")):
            if feature in self.features:
                return unit
        return "neon" if self.triple.startswith(("aarch64", "arm64")) else "scalar"

    @property
    def lanes(self) -> int:
        """Floats in one vector register."""
        return {"avx512": 16, "avx2": 8, "sse": 4, "neon": 4, "scalar": 1}[self.unit]

    @property
    def registers(self) -> int:
        return 32 if self.unit in ("avx512", "neon") else 16

    @property
    def dot(self) -> Dot:
        mixed = {"avx512": "avx512vnni", "avx2": "avxvnni", "neon": "i8mm"}
        if mixed.get(self.unit) in self.features:
            return Dot.MIXED_BYTES
        if self.unit == "neon":
            return Dot.SIGNED_BYTES if "dotprod" in self.features else Dot.WORDS
        return Dot.WORDS if self.unit == "scalar" else Dot.HALVES


# For C, where the user's compiler knows the CPU and we do not.
PORTABLE = Target("", "", is_device=True)
DEVICES = {
    "x86-64": Target("x86_64-unknown-linux-gnu", "x86-64", ("sse2",), is_device=True),
    **{
        cpu: Target("aarch64-unknown-linux-gnu", cpu, is_device=True)
        for cpu in ("cortex-a53", "cortex-a57", "cortex-a72")
    },
    "cortex-m4": Target("thumbv7em-unknown-none-eabihf", "cortex-m4", is_device=True),
    "rv32imc": Target("riscv32-unknown-elf", "generic-rv32", tuple("mc"), "ilp32", is_device=True),
    "rv64gc": Target(
        "riscv64-unknown-linux-gnu", "generic-rv64", tuple("mafdc"), "lp64d", is_device=True
    ),
}


def host() -> Target:
    return _host(os.environ.get(VECTOR_UNIT_VARIABLE) or "native")


@cache
def _host(limit: str) -> Target:
    if limit not in _SWITCHED_OFF:
        raise UsageError(f"{VECTOR_UNIT_VARIABLE} must be one of {', '.join(_SWITCHED_OFF)}")
    triple = llvm.get_process_triple()
    features = sorted(
        name
        for name, present in llvm.get_host_cpu_features().items()
        if present and not name.startswith(_SWITCHED_OFF[limit])
    )
    # An x86 CPU's name implies features, some of which a virtual machine may hide.
    return Target(triple, "x86-64" if "x86_64" in triple else "generic", tuple(features))


def machine_for(target: Target, *, optimise: bool = True) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=",".join(f"+{name}" for name in target.features),
        opt=2 if optimise else 0,
        abiname=target.abi,
        reloc="pic" if target.is_device and target.has_linux else "default",
        # Our own loader may map the constants more than 2 GB from the code.
        codemodel="small" if target.is_device else "jitdefault",
    )
