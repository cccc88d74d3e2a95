"""From the code that numba-cuda hands to NVIDIA's compiler, to a function on the CPU that runs a whole launch."""

import ctypes
import hashlib
import pickle
import re
import threading
from pathlib import Path

import llvmlite.binding as llvm

VERSION = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
# libdevice's functions have the names of the C library's, but for these.
IN_LIBM = {"isnand": "isnan", "isinfd": "isinf", "isfinited": "finite", "signbitd": "__signbit"}
# What only a GPU's compiler understands, and what stands for it here.
REWRITES = {
    r'(?m)^(target |!|@"llvm\.used").*': "",
    r", !\w+ !\d+": "",
    r" ?addrspace\(\d\)": "",
    r"addrspacecast": "bitcast",
    r"llvm\.nvvm\.read\.ptx\.sreg\.": "register.",
}
# Threads run one after another, from the last, since no kernel may count on their order.
GRID = """
@tid = global i32 0
@ctaid = global i32 0
@ntid = global i32 0
{registers}
declare void @"{name}"({types})

define void @run(ptr %parameters, i32 %blocks, i32 %block) {{
start:
  store i32 %block, ptr @ntid
  %threads = mul i32 %blocks, %block
  {loads}
  br label %each
each:
  %left = phi i32 [%threads, %start], [%thread, %each]
  %thread = sub i32 %left, 1
  %tid = urem i32 %thread, %block
  %ctaid = udiv i32 %thread, %block
  store i32 %tid, ptr @tid
  store i32 %ctaid, ptr @ctaid
  call void @"{name}"({arguments})
  %done = icmp eq i32 %thread, 0
  br i1 %done, label %end, label %each
end:
  ret void
}}
"""
REGISTER = "define i32 @register.{0}.x() {{\n  %value = load i32, ptr @{0}\n  ret i32 %value\n}}"
LOAD = """%slot{0} = getelementptr ptr, ptr %parameters, i64 {0}
  %address{0} = load ptr, ptr %slot{0}
  %value{0} = load {1}, ptr %address{0}"""


def follow(compiler):
    """Have the product's compiler put the CPU's code in place of each cubin that it makes."""
    from numba.cuda.cudadrv import nvvm  # It looks for the driver as it is imported.

    compile_ir, to_cubin, latest = nvvm.compile_ir, compiler.to_cubin, []

    def note_modules(modules, **options):
        latest[:] = modules
        return compile_ir(modules, **options)

    def to_image(ptx, capability):
        assert to_cubin(ptx, capability).startswith(b"\x7fELF")
        image = pickle.dumps(_translated(latest, ptx.decode()))
        return len(image).to_bytes(8, "little") + image

    nvvm.compile_ir, compiler.to_cubin = note_modules, to_image


def _machine():
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    host = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    return llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True, **host)


def _parsed(text, fuses):
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text)
    return llvm.parse_assembly(re.sub(r"= (fadd|fsub|fmul) ", r"= \1 contract ", text) if fuses else text)


def _translated(modules, ptx):
    """The object code, the libdevice functions that it calls, and the bytes in each of its parameters."""
    name, declared = re.search(r"\.entry\s+([^\s(]+)\(([^)]*)\)", ptx).groups()
    widths = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", declared)]
    # In PTX, a product with no rounding mode may be fused with a sum.
    fuses = "mul.f64" in ptx
    # numba-cuda repeats a function's module for each caller.
    module, *others = (_parsed(text, fuses) for text in dict.fromkeys(modules))
    for other in others:
        module.link_in(other)
    types = [str(argument.type) for argument in module.get_function(name).arguments]
    assert len(types) == len(widths)
    grid = GRID.format(
        name=name,
        types=", ".join(types),
        registers="\n".join(map(REGISTER.format, ("tid", "ctaid", "ntid"))),
        loads="\n  ".join(LOAD.format(*numbered) for numbered in enumerate(types)),
        arguments=", ".join(f"{kind} %value{number}" for number, kind in enumerate(types)),
    )
    module.link_in(llvm.parse_assembly(grid))

    machine = _machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    called = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    for function in module.functions:
        if not function.is_declaration and function.name != "run":
            function.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module), called, widths


class Kernel:
    """A loaded image."""

    def __init__(self, address):
        size = ctypes.c_uint64.from_address(address).value
        code, called, self.widths = pickle.loads(ctypes.string_at(address + 8, size))
        libm = ctypes.CDLL("libm.so.6")
        for name in called:
            function = getattr(libm, IN_LIBM.get(bare := name.removeprefix("__nv_"), bare))
            llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
        self._engine, self._lock = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine()), threading.Lock()
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_int)
        self._run = signature(self._engine.get_function_address("run"))

    def run(self, parameters, blocks, block):
        with self._lock:
            self._run(parameters, blocks, block)
