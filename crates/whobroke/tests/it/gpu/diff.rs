use super::*;

/// Kernels with ROCm's libraries in `corpus/k.bc`, which both LLVMs read.
fn corpus(sandbox: &Sandbox, gpu: &str) {
    let libraries =
        sandbox.rocm("-Xclang -mlink-builtin-bitcode -Xclang", gpu != "gfx1030").replace("{isa}", &gpu[3..]);
    sandbox.write("k.cl", KERNELS).ok(&format!(
        "mkdir -p corpus old new && {LLVM_19}/{CLANG} --target=amdgcn-amd-amdhsa -mcpu={gpu} -O2 {libraries} -c -emit-llvm k.cl -o corpus/k.bc"
    ));
}

fn kernels(report: &Value, side: &str) -> Vec<(String, Value)> {
    let all = report["functions"].as_array().unwrap().iter().filter(|it| it["kind"] == "kernel");
    all.map(|it| (text(&it["name"]).to_owned(), it[side].clone())).collect()
}

#[test]
fn figures_are_llvm_readelfs_whether_compiled_or_read() {
    for gpu in ["gfx803", "gfx90a", "gfx1030"] {
        let sandbox = Sandbox::new();
        corpus(&sandbox, gpu);
        let compiled = sandbox.gpu(&format!("diff --llvm {LLVM_19} --llvm {LLVM_22} corpus"));
        assert!(found(&compiled).starts_with("error changed"));
        for (side, llvm) in [("old", LLVM_19), ("new", LLVM_22)] {
            let listing = sandbox.ok(&format!("{llvm}/llc -mcpu={gpu} -filetype=obj corpus/k.bc -o {side}/k.o && llvm-readelf -s --notes {side}/k.o"));
            assert_eq!(kernels(&compiled, side).len(), 5);
            for (name, ours) in kernels(&compiled, side) {
                let note = listing
                    .split("\n  - .")
                    .find(|note| note.contains(&format!(" {name}.kd\n")) && note.contains(".symbol"))
                    .unwrap();
                let field = |key: &str| {
                    let line = note.lines().find_map(|line| {
                        line.trim_start_matches([' ', '.']).strip_prefix(&format!("{key}:"))
                    });
                    line.map_or(0, |value| value.trim().parse::<u64>().unwrap())
                };
                let symbol = listing
                    .lines()
                    .find(|line| line.contains(" FUNC ") && line.ends_with(&format!(" {name}")))
                    .unwrap();
                let theirs = [
                    field("vgpr_count"),
                    field("agpr_count"),
                    field("sgpr_count"),
                    field("vgpr_spill_count") + field("sgpr_spill_count"),
                    field("private_segment_fixed_size"),
                    field("group_segment_fixed_size"),
                    symbol.split_whitespace().nth(2).unwrap().parse().unwrap(),
                ];
                let figures = ["vgprs", "agprs", "sgprs", "spills", "scratch", "lds", "size"]
                    .map(|key| ours[key].as_u64().unwrap());
                assert_eq!(figures, theirs, "{name} on {gpu} with {llvm}");
                assert!(ours["instructions"].as_u64() > Some(0) && ours["occupancy"].as_u64() > Some(0));
            }
        }
        // Occupancy too, which here comes from a probe and there from the compile's remarks.
        assert_eq!(kernels(&sandbox.gpu("diff old new"), "new"), kernels(&compiled, "new"), "{gpu}");
        for same in [format!("--llvm {LLVM_22} --llvm {LLVM_22} corpus"), "new/k.o new/k.o".to_owned()] {
            let report = sandbox.gpu(&format!("diff {same}"));
            assert_eq!((&found(&report)[..], report["changed"].as_u64()), ("", Some(0)));
        }
    }
}

#[test]
fn any_change_fails_unless_thresholds_say_which() {
    let sandbox = Sandbox::new();
    let build = |side: &str, parts: &[&str]| {
        sandbox
            .write("a.ll", module(parts))
            .ok(&format!("llc -mcpu=gfx900 -filetype=obj a.ll -o a.o && ld.lld -shared a.o -o {side}"));
    };
    let (caller, callee) = (kernel("k", &call("f")), triples("f", "noinline"));
    let hungry =
        |registers: u32| kernel("h", &format!("%r = call i32 asm \"\", \"=v,~{{v{}}}\"()", registers - 1));
    build("old", &[&caller, &callee, &hungry(60)]);
    build("callee", &[&caller, &callee.replace("mul", "xor"), &hungry(60)]);
    build("worse", &[&caller, &callee, &hungry(66)]);
    build("fewer", &[&caller, &callee]);
    for (arguments, expected, words) in [
        ("callee", "error changed", "the function `f` has changed"),
        ("callee --threshold size=0", "", ""),
        ("worse --threshold vgprs=6", "", ""),
        ("worse --threshold vgprs=5", "error regression", "vgprs 60 → 66"),
        ("worse --threshold vgprs=9%,occupancy=0", "error regression, error regression", "occupancy 4 → 3"),
        ("worse --threshold total.vgprs=9%", "", ""),
        ("worse --threshold total.vgprs=1%", "error regression", "the total"),
        ("fewer --threshold size=100", "error missing", "the kernel `h` is gone"),
    ] {
        let report = sandbox.gpu(&format!("diff old {arguments}"));
        assert!(
            found(&report) == expected && report.to_string().contains(words),
            "{arguments}: {:#}",
            report["findings"]
        );
    }
    for (side, gpu, value) in [("one", "gfx900", 1), ("two", "gfx900", 2), ("moved", "gfx902", 1)] {
        let table = format!("@t = private addrspace(4) constant [2 x i32] [i32 0, i32 {value}]\n");
        let reads = kernel(
            "k",
            "%p = getelementptr i32, ptr addrspace(4) @t, i32 %x\n%r = load i32, ptr addrspace(4) %p",
        );
        sandbox
            .write("a.ll", module(&[&table, &reads]))
            .ok(&format!("llc -O0 -mcpu={gpu} -filetype=obj a.ll -o {side}"));
    }
    assert_eq!(found(&sandbox.gpu("diff one two")), "error changed", "a private table has no symbol");
    assert_eq!(found(&sandbox.gpu("diff one moved")), "error other-target");
    assert!(sandbox.sh("whobroke gpu diff old worse").out.contains("+6 (+10.0%)"));
    sandbox.sh("head -c 2000 old >cut; whobroke gpu diff old cut").refused(&["cut", "damaged"]);
    sandbox.sh("whobroke gpu diff old /bin/true").refused(&["not an AMDGPU code object"]);
    sandbox.sh("whobroke gpu diff old worse --threshold registers=1").refused(&["vgprs"]);

    sandbox.write(
        "new.ll",
        module(&[&kernel("k", "%r = add i32 %x, 1").replace("%out,", "captures(none) %out,")]),
    );
    let report = sandbox.gpu(&format!("diff --llvm {LLVM_22} --llvm {LLVM_19} --gpu gfx900 new.ll"));
    assert_eq!(found(&report), "error no-longer-compiles");
}
