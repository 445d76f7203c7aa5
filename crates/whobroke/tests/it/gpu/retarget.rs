use super::*;

/// Prints what LLVM 23 compiles a module to, for the processor that its triple implies.
const COMPILE: &str = r#"
import ctypes, os, sys
llvm = ctypes.CDLL(os.environ["WHOBROKE_TEST_GPU"] + "/llvm-23/lib/libLLVM-23.so")
def call(name, *arguments, result=ctypes.c_void_p):
    function = getattr(llvm, "LLVM" + name)
    function.restype = result
    value = function(*arguments)
    return ctypes.c_void_p(value) if result is ctypes.c_void_p else value
def made(name, *arguments):
    value, error = ctypes.c_void_p(), ctypes.c_char_p()
    assert not call(name, *arguments, ctypes.byref(value), ctypes.byref(error), result=ctypes.c_int), error.value
    return value
for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"]:
    call("InitializeAMDGPU" + part)
module = made("ParseIRInContext", call("ContextCreate"), made("CreateMemoryBufferWithContentsOfFile", sys.argv[1].encode()))
triple = call("GetTarget", module, result=ctypes.c_char_p)
machine = call("CreateTargetMachine", made("GetTargetFromTriple", triple), triple, b"", b"", 2, 0, 0)
assert not call("TargetMachineEmitToFile", machine, module, b"/dev/stdout", 0, ctypes.byref(ctypes.c_char_p()), result=ctypes.c_int)
"#;

#[test]
fn llvm_23_compiles_a_renamed_module_for_its_sub_architecture() {
    let sandbox = Sandbox::new();
    sandbox.write("compile.py", COMPILE);
    for (gpu, file) in
        [("gfx90a", "a.ll"), ("gfx1030", "a.bc"), ("gfx10-3-generic", "a.ll"), ("gfx9-generic", "a.bc")]
    {
        sandbox
            .write("a.ll", module(&[&kernel("k", "%r = call i32 @llvm.amdgcn.workitem.id.x()")]))
            .ok("llvm-as a.ll");
        assert_eq!(sandbox.gpu(&format!("retarget --write --gpu {gpu} {file}"))["written"], true);
        let listing = sandbox.ok(&format!("python3 compile.py {file}"));
        let target = listing.lines().find(|line| line.contains(".amdgcn_target")).unwrap();
        assert!(target.contains("amdgpu") && target.contains(&format!("-{gpu}")), "{target}");
    }
}

#[test]
fn a_tree_is_shown_then_checked_then_written() {
    let sandbox = Sandbox::new();
    let cache = "\u{feff}set(LLVM_RUNTIME_TARGETS default;amdgcn-amd-amdhsa CACHE STRING \"\")\r\n\
        set(RUNTIMES_amdgcn-amd-amdhsa_LLVM_ENABLE_RUNTIMES libc CACHE STRING \"\")\r\n\
        set(BUNDLE hipv4-amdgcn-amd-amdhsa--gfx906)\r\n\
        foreach(T amdgcn-amd-amdhsa amdgpu9.06-amd-amdhsa)\r\nif(NOT T MATCHES \"^amdgcn-amd\")\r\nmessage(FATAL_ERROR ${T})\r\nendif()\r\nendforeach()";
    let test = "; RUN: llc -mtriple=amdgcn -mcpu=gfx900 < %s\n; CHECK: .amdgcn_target\n".to_owned()
        + &module(&["declare void @llvm.amdgcn.s.barrier()\n"]);
    sandbox
        .write("t/gpu.cmake", cache)
        .write("t/lib/amdgcn-amd-amdhsa/a.ll", &test)
        .write("t/notes.txt", "amdgcn-amd-amdhsa");
    sandbox.ok("mkdir -p t/runtimes-amdgcn-amd-amdhsa-bins/include/amdgcn-amd-amdhsa && cp -a t before");
    assert_eq!(found(&sandbox.gpu("retarget --check t")), ["error half-converted"; 5].join(", "));
    let shown = sandbox.ok("whobroke gpu retarget t; diff -r t before");
    assert!(
        shown.contains("+target triple = \"amdgpu-amd-amdhsa\"")
            && shown.contains("rename to t/lib/amdgpu-amd-amdhsa")
    );

    assert_eq!(found(&sandbox.gpu("retarget --write --gpu gfx1030 t")), "error sub-architecture");
    sandbox.ok("diff -r t before && whobroke gpu retarget --write t t/lib && whobroke gpu retarget --check t && cmake -P t/gpu.cmake");
    let renamed = |old: &str| old.replace("amdgcn-amd-amdhsa", "amdgpu-amd-amdhsa");
    let expected =
        renamed(cache).replace("hipv4-amdgpu", "hipv4-amdgcn").replace("^amdgcn", "^amdg(cn|pu)[0-9.a-f]*");
    assert_eq!(sandbox.read("t/gpu.cmake"), expected);
    assert_eq!(sandbox.read("t/lib/amdgpu-amd-amdhsa/a.ll"), renamed(&test).replace("=amdgcn", "=amdgpu"));
    assert!(sandbox.path("t/runtimes-amdgpu-amd-amdhsa-bins/include/amdgpu-amd-amdhsa").is_dir());

    sandbox.write(
        "t/b.cmake",
        "set(LLVM_RUNTIME_TARGETS amdgpu9.06-amd-amdhsa)\nset(RUNTIMES_amdgpu906-amd-amdhsa_X 1)\n",
    );
    sandbox.ok("mkdir t/lib/amdgcn-amd-amdhsa");
    assert_eq!(
        found(&sandbox.gpu("retarget --check t")),
        "error bad-triple, error unlisted-runtime, error both-names"
    );
    assert_eq!(found(&sandbox.gpu("retarget --check before/lib/*/a.ll")), "error not-converted");
}

#[test]
fn what_referred_to_the_old_name_still_works() {
    let sandbox = Sandbox::new();
    let conditions = [
        "MATCHES \"^amdgcn.*\"",
        "MATCHES\n  \".*amdgcn.*\"",
        "MATCHES \"^(amdgcn|nvptx64)-\"",
        "MATCHES ^amdgcn",
    ];
    let checks = conditions.map(|it| format!("if(NOT T {it})\nmessage(FATAL_ERROR)\nendif()\n")).concat();
    let both = "if(T STREQUAL \"amdgcn-amd-amdhsa\" OR T STREQUAL \"amdgpu-amd-amdhsa\")\nendif()\n";
    sandbox
        .write("t/lib/amdgcn-amd-amdhsa/amdgcn-amd-amdhsa.cmake", "set(T amdgcn-amd-amdhsa)\n")
        .write("t/main.cmake", format!("include(t/current/amdgcn-amd-amdhsa.cmake)\n{checks}{both}"))
        .write("t/a.ll", format!("; CHECK: {TRIPLE}{TRIPLE}"))
        .ok("ln -s lib/amdgcn-amd-amdhsa t/current && cmake -P t/main.cmake");
    sandbox.ok("whobroke gpu retarget --write --gpu gfx900 t && cmake -P t/main.cmake && whobroke gpu retarget --check t");
    assert!(
        sandbox.read("t/main.cmake").contains(both)
            && sandbox.read("t/current/amdgpu9.00-amd-amdhsa.cmake").contains("9.00")
    );
    sandbox.ok("grep -v CHECK t/a.ll | FileCheck t/a.ll");
}
