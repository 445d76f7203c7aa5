use serde_json::json;

use super::{MEMTIME, PLUGIN, REALTIME, VERSIONS, filler, kernel, module};
use crate::support::{Sandbox, text, wait_until};

const CALLS_THE_INTRINSIC: &str =
    "extern long now(void) __asm(\"llvm.amdgcn.s.memrealtime\");\nlong g(void) { return now(); }\n";

fn small_crash() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", format!("target triple = \"amdgcn-amd-amdhsa\"\n{}", kernel("k", 2, &[REALTIME])));
    sandbox
}

#[test]
fn a_buried_intrinsic_keeps_its_own_crash_beside_another() {
    for bin in VERSIONS {
        let sandbox = Sandbox::new();
        sandbox.write("big.ll", module(&kernel("both", 40, &[MEMTIME, REALTIME]))).write("big.s", "mine");
        let result = sandbox.reduce_crash(&format!("{bin}/llc -mcpu=gfx1100 big.ll -o big.s"));
        assert_eq!(result["pass"], json!({"name": "amdgpu-isel", "function": "both"}));
        assert!(!sandbox.read("../out/reduced.ll").contains(MEMTIME));
    }
}

#[test]
fn an_alias_of_a_deleted_function_is_reduced_from_bitcode() {
    let alias = "@other = alias void (), ptr @tick\ndefine void @tick() \"target-features\"=\"+s-memtime-inst\" { ret void }\n";
    for bin in VERSIONS {
        let sandbox = Sandbox::new();
        sandbox.write("big.ll", module(alias)).ok(&format!("{bin}/llvm-as big.ll"));
        sandbox.reduce_crash(&format!("{bin}/llc -mcpu gfx1100 big.bc"));
        assert!(sandbox.read("../out/reduced.ll").contains("alias"));
    }
}

#[test]
fn a_pipeline_is_cut_to_the_pass_that_crashes() {
    for bin in VERSIONS {
        let sandbox = Sandbox::new();
        sandbox.write("big.ll", module(""));
        let passes = "'-passes=default<O1>,function(sroa,trigger-crash-function,gvn)'";
        let result = sandbox.reduce_crash(&format!("{bin}/opt {passes} -S big.ll -o small.ll"));
        assert_eq!(result["pass"]["name"], "trigger-crash-function");
        assert!(text(&result["command"]).contains(" -passes=trigger-crash-function "), "{result}");
    }
}

/// A function that multiplies by each of the factors.
fn products(factors: [u32; 2]) -> String {
    let [first, second] = factors;
    format!(
        "define i32 @f(i32 %x) {{\n  %a = mul i32 %x, {first}\n  %b = mul i32 %x, {second}\n  ret i32 %b\n}}\n"
    )
}

#[test]
fn a_fault_does_not_slip_into_another_where_neither_has_a_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", products([555, 333])).ok(&format!("strip -o p.so {}", *PLUGIN));
    let result = sandbox.reduce("-- opt -load-pass-plugin=./p.so -passes=fragile a.ll -S");
    let input = sandbox.read(text(&result["input"]));
    assert!(input.contains("555") && !input.contains("333"), "{input}");
}

#[test]
fn a_plugin_may_be_named_in_a_response_file_or_found_by_the_library_path() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", products([2, 777])).ok(&format!("mkdir lib && cp {} lib/p.so", *PLUGIN));
    sandbox.write("words.rsp", "\u{feff}-load-pass-plugin=lib/p.so\r\n-passes=fragile a.ll\r\n");
    let by_name = "opt -load-pass-plugin=p.so -passes=fragile a.ll -S";
    let reduce = "whobroke reduce -o \"../it's out\" --";
    for command in [
        format!("{reduce} opt @words.rsp -S"),
        format!("{reduce} env LD_LIBRARY_PATH=lib {by_name}"),
        format!("LD_LIBRARY_PATH=$PWD/lib {reduce} {by_name}"),
    ] {
        sandbox.ok(&command);
        for check in ["../it?s*/reproduce.sh", "lit -v ../it?s*/test", "whobroke lit -v ../it?s*/test"] {
            let printed = sandbox.sh(&format!("{check} 2>&1")).out;
            assert!(printed.contains("cannot lower this product"), "{command}\n{check}\n{printed}");
        }
    }
    sandbox.sh(&format!("whobroke reduce -o ../out -- {by_name}")).refused(&["cannot load a file", "p.so"]);
}

#[test]
fn a_crash_of_clang_goes_down_to_llc_or_to_opt() {
    for bin in VERSIONS {
        let sandbox = Sandbox::new();
        sandbox
            .write("include/a.h", CALLS_THE_INTRINSIC)
            .write("k.c", format!("#include <a.h>\n{}", filler(50)));
        let options = "--target=amdgcn-amd-amdhsa -nogpulib -mcpu=gfx1100 -O2 -Iinclude -MD -MJ mine.json -c";
        sandbox.write("mine.json", "");
        let result = sandbox.reduce_crash(&format!("{bin}/clang {options} k.c"));
        assert!(text(&result["command"]).starts_with(&format!("{bin}/llc ")), "{result}");
    }
    let sandbox = Sandbox::new();
    let bugs = "int one(int x) { return x * 777; }\nint two(int x) { return x * 999; }\n";
    sandbox.write("m.c", filler(50) + bugs);
    let result = sandbox.reduce_crash(&format!("clang -O2 -fpass-plugin={} -c m.c", *PLUGIN));
    assert_eq!(result["pass"], json!({"name": "fragile", "function": "one"}));
    assert!(text(&result["command"]).contains(" -passes=fragile "), "{result}");
}

#[test]
fn a_frontend_crash_is_reduced_from_its_log_or_its_script() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "f.c",
        format!("#include <stddef.h>\n{}#pragma clang __debug parser_crash\nint g;\n", filler(30)),
    );
    let result = sandbox.reduce_crash("/usr/lib/llvm-19/bin/clang -c f.c");
    assert!(sandbox.read(text(&result["input"])).contains("parser_crash"));

    // The files have been downloaded from a bot, by someone on Windows.
    let sandbox = Sandbox::new();
    sandbox.write("k.c", CALLS_THE_INTRINSIC);
    sandbox.sh("clang --target=amdgcn-amd-amdhsa -nogpulib -mcpu=gfx1100 -c k.c -fcrash-diagnostics-dir=gone 2> build.log");
    sandbox.ok("mv gone/* . && rm k.c && sed -i 's/$/\\r/' build.log k-*.sh");
    for log in ["build.log", "k-*.sh"] {
        assert!(text(&sandbox.reduce(log)["finding"]["headline"]).contains(REALTIME));
    }
}

#[test]
fn a_crash_in_a_lit_test_is_taken_from_its_run_line() {
    let sandbox = small_crash();
    let config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.ll']\nconfig.test_format = lit.formats.ShTest()";
    let test = format!(
        "; RUN: opt -passes=sroa < %s | llc -mcpu=gfx1100 | FileCheck %s\n; CHECK: k\n{}",
        sandbox.read("a.ll")
    );
    sandbox.write("suite/lit.cfg.py", config).write("suite/t.ll", test).sh("lit -v suite > build.log");
    assert_eq!(sandbox.reduce("build.log")["pass"]["name"], "amdgpu-isel");
}

#[test]
fn a_finding_of_gpu_check_is_reduced_to_its_kernel_and_chain() {
    let sandbox = Sandbox::new();
    let caller = "declare void @helper()\ndefine amdgpu_kernel void @k() { call void @helper() ret void }\n";
    let library = "target triple = \"amdgcn-amd-amdhsa\"\n\
                   define internal void @tick() \"target-features\"=\"+s-memtime-inst\" { ret void }\n\
                   define void @helper() { call void @tick() ret void }\n";
    sandbox.write("k.ll", module(caller)).write("library.ll", library);
    let result = sandbox.reduce_crash("whobroke gpu check k.ll --link library.ll --gpu gfx90a,gfx1100");
    let input = sandbox.read(text(&result["input"]));
    assert!(input.contains("amdgpu_kernel void @k(") && input.contains("@tick("), "{input}");
}

#[test]
fn no_tool_outlives_the_reduction() {
    let sandbox = small_crash();
    sandbox.ok("MARK=$SCRATCH whobroke reduce -o ../out -- llc -mcpu=gfx1100 a.ll");
    wait_until(|| sandbox.ok("grep -lsxz \"MARK=$SCRATCH\" /proc/*/environ || true").is_empty());
}

#[test]
fn the_temporary_directory_may_have_a_long_path_with_spaces() {
    let sandbox = small_crash();
    let directory = format!("$SCRATCH/{}", "a long name ".repeat(12));
    sandbox.ok(&format!(
        "mkdir \"{directory}\" && TMPDIR=\"{directory}\" whobroke reduce -o ../out -- llc -mcpu=gfx1100 a.ll"
    ));
    assert_eq!(sandbox.read("../out/reduced.ll").lines().count(), 6);
}

#[test]
fn what_cannot_be_reduced_is_refused_with_its_reason() {
    let sandbox = small_crash();
    let refused = |arguments: &str, words: &str| {
        sandbox.sh(&format!("whobroke reduce -o ../out {arguments}")).refused(&[words])
    };
    refused("-- llc -mcpu=gfx90a a.ll", "does not fail");
    refused("-- llc -mcpu=gfx1100 b.ll", "`b.ll` does not exist");
    refused("-- llc-none a.ll", "cannot find the program");
    refused("-- env -u A llc -mcpu=gfx1100 a.ll", "`-u` is no program");
    refused("a.ll", "shows no crash");
    sandbox.write("bad.ll", "define");
    refused("-- llc bad.ll", "does not crash; it exits with 1");
    sandbox.sh("whobroke reduce -o . -- llc -mcpu=gfx1100 a.ll").refused(&["has other files"]);

    sandbox.write("old/.whobroke-reduce", "reduced.ll\n").write("old/reduced.ll", sandbox.read("a.ll"));
    sandbox.write("words.rsp", "-mcpu=gfx1100 old/reduced.ll");
    sandbox.sh("whobroke reduce -o old -- llc @words.rsp").refused(&["would replace the input"]);

    let wrap = |body: &str| sandbox.write("bin/llc", format!("#!/bin/sh\n{body}\n")).ok("chmod +x bin/llc");
    wrap(
        "test $1 = --version || { echo >> $SCRATCH/n; test $(($(wc -l < $SCRATCH/n) % 3)) = 0 || exec llc -mcpu=gfx1100 \"$@\"; }",
    );
    refused("-- bin/llc a.ll", "only sometimes");
    // This one shows only after the first repeats.
    wrap(
        "test $1 = --version || { echo >> $SCRATCH/m; test $(($(wc -l < $SCRATCH/m) % 7)) = 0 || exec llc -mcpu=gfx1100 \"$@\"; }",
    );
    refused("-- bin/llc a.ll", "only sometimes");
    wrap("test $1 = --version || exec sleep 100");
    refused("--timeout 0.2 -- bin/llc a.ll", "--timeout");
    wrap("test $1 = --version || exec python3 -c 'import time; big = b\"x\" * 99999999; time.sleep(100)'");
    refused("--memory 50 -- bin/llc a.ll", "--memory");
    // Only the run with symbols takes too much.
    wrap(
        "test $1 = --version || test $LLVM_DISABLE_SYMBOLIZATION || python3 -c 'import time; big = b\"x\" * 299999999; time.sleep(100)'\n\
         exec opt -passes=trigger-crash-function -S \"$@\"",
    );
    refused("--memory 200 -- bin/llc a.ll", "--memory");
    wrap("test $1 = --version || exec /usr/lib/llvm-22/bin/llc \"$@\"");
    sandbox
        .sh("PATH=/nowhere $(which whobroke) reduce -- bin/llc -mcpu=gfx1100 a.ll")
        .refused(&["no llvm-reduce"]);
    assert!(!sandbox.path("../out").exists());
}

#[test]
fn an_interruption_keeps_the_best_so_far() {
    let sandbox = Sandbox::new();
    // It hangs once the input is small, but not yet the smallest.
    let wrapper = "#!/bin/sh\nif test -f reduced.ll && test $(wc -l < reduced.ll) -lt 30; then touch $SCRATCH/at-small; sleep 100; fi\nexec llc \"$@\"\n";
    sandbox
        .write("bin/llc", wrapper)
        .write("big.ll", module(&kernel("k", 40, &[REALTIME])))
        .ok("chmod +x bin/llc");
    let mut process = sandbox.spawn(
        "reduce",
        "exec whobroke reduce -o out --timeout 100 -- project/bin/llc -mcpu=gfx1100 project/big.ll",
    );
    wait_until(|| sandbox.path("../at-small").exists());
    process.signal("INT");
    assert_eq!(process.exit_code(), Some(0));
    assert!(process.log().contains("the best so far"));
    assert!((30..100).contains(&sandbox.read("../out/reduced.ll").lines().count()));
    assert!(sandbox.sh("../out/reproduce.sh").err.contains(REALTIME));
}
