use std::collections::BTreeSet;

use super::*;

#[track_caller]
fn assert_deletes_as_llc(sandbox: &Sandbox, file: &str, gpus: &str) {
    for llvm in [LLVM_19, LLVM_22] {
        let report = sandbox.gpu(&format!("check --llvm {llvm} --gpu {gpus} {file}"));
        let mut total = 0;
        for (gpu, names) in report["removed"].as_object().unwrap() {
            let pass = "amdgpu-remove-incompatible-functions";
            let remarks = sandbox
                .sh(&format!(
                    "{llvm}/llc -mcpu={gpu} -pass-remarks={pass} -stop-after={pass} -o /dev/null {file}"
                ))
                .err;
            let mut real: Vec<&str> = remarks
                .lines()
                .filter_map(|line| line.split_once("removing function '")?.1.split('\'').next())
                .collect();
            let named = names.as_array().unwrap().iter().map(text);
            let mut ours: Vec<&str> =
                named.map(|name| if name.parse::<u32>().is_ok() { "" } else { name }).collect();
            ours.sort();
            real.sort();
            assert_eq!(ours, real, "{file} on {gpu} with {llvm}");
            total += real.len();
        }
        assert!(total > 0);
    }
}

#[test]
fn generated_targets_and_rocms_libraries_lose_what_llc_deletes() {
    let (sandbox, mut chance) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let features: Vec<&str> =
        "gfx9-insts gfx10-insts gfx11-insts gfx12-insts gfx90a-insts dpp dot1-insts dot7-insts 16-bit-insts \
        s-memtime-inst extended-image-insts gws mai-insts wavefrontsize32 xnack gfx10 unknown"
            .split(' ')
            .collect();
    let functions = (0..12).map(|number| {
        let own: BTreeSet<_> =
            (0..chance.usize(1..4)).map(|_| (chance.u8(..), chance.usize(..features.len()))).collect();
        let own: Vec<String> = own
            .iter()
            .map(|&(sign, it)| format!("{}{}", if sign % 5 == 0 { '-' } else { '+' }, features[it]))
            .collect();
        let cpu = ["", "", "", r#""target-cpu"="gfx906""#][chance.usize(..4)];
        triples(&format!("\"f {number}\""), &format!("{cpu} \"target-features\"=\"{}\"", own.join(",")))
    });
    sandbox.write("a.ll", TRIPLE.to_owned() + &functions.collect::<String>());
    assert_deletes_as_llc(&sandbox, "a.ll", "all");
    for library in ["ocml", "ockl"] {
        assert_deletes_as_llc(&sandbox, &format!("{ROCM}/{library}.bc"), "gfx700,gfx90a,gfx1100");
    }
}

#[test]
fn each_way_to_a_deleted_function_is_told_apart() {
    let (lost, inlined) = (triples("f", NEWER), triples("f", &format!("alwaysinline {NEWER}")));
    let (direct, aliased) = (kernel("k", &call("f")), kernel("k", &call("a")));
    let table = "@t = constant [2 x ptr] [ptr @f, ptr null]\n".to_owned()
        + &kernel(
            "k",
            "%p = getelementptr ptr, ptr @t, i32 %x\n%g = load ptr, ptr %p\n%r = call i32 %g(i32 %x)",
        );
    let guarded = |condition: &str| {
        kernel(
            "k",
            &format!(
                "{condition}\nbr i1 %c, label %y, label %n\ny:\n%q = call i32 @f(i32 %x)\nbr label %n\nn:\n%r = phi i32 [%q, %y], [0, %0]"
            ),
        )
    };
    let by_constant = guarded("%v = load i32, ptr addrspace(4) @__oclc_v\n%c = icmp sge i32 %v, 11000");
    let by_helper = guarded("%v = call i32 @version(i32 0)\n%c = icmp sge i32 %v, 11000")
        + &function("version", "noinline optnone", "%r = load i32, ptr addrspace(4) @__oclc_v");
    let by_wave = guarded("%v = call i32 @llvm.amdgcn.wavefrontsize()\n%c = icmp eq i32 %v, 32");
    let constant = |value: u32| format!("@__oclc_v = linkonce_odr addrspace(4) constant i32 {value}\n");
    let wrapper = function("w", &format!("alwaysinline {NEWER}"), &call("f")) + &kernel("k", &call("w"));
    let used = "@llvm.used = appending global [1 x ptr] [ptr @f], section \"llvm.metadata\"\n";
    let ballot = kernel("k", "%c = icmp eq i32 %x, 0\n%r = call i32 @llvm.amdgcn.ballot.i32(i1 %c)");
    let idle = kernel("k", "%r = add i32 %x, 1");
    let indirect = kernel("k", "%g = load ptr, ptr addrspace(1) %out\n%r = call i32 %g(i32 %x)");
    let constructors = "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 1, ptr @f, ptr null}]\n";
    let pure = triples("f", &format!("noinline nounwind willreturn memory(none) {NEWER}"));
    let sandbox = Sandbox::new();
    for (parts, expected, detail) in [
        (&[&lost, &direct[..]][..], "error lost-call", "k → f"),
        (&[&inlined, &direct], "warning needs-inlining", "lacks gfx11-insts"),
        (&[&inlined, &direct.replace("%x)\nstore", "%x) noinline\nstore")], "error lost-call", ""),
        (&[&function("f", &format!("alwaysinline {NEWER}"), &call("f")), &direct], "error lost-call", ""),
        (&[&lost, &wrapper], "error lost-call, warning needs-inlining", "k → w → f"),
        (&[&inlined, &table], "error lost-call", "k → t (table) → f"),
        (
            &[&lost, &aliased, "@a = alias i32 (i32), ptr @f\n"],
            "error lost-call, error backend-crash",
            "k → a (alias) → f",
        ),
        (&[&inlined, &aliased, "@a = internal alias i32 (i32), ptr @f\n"], "warning needs-inlining", ""),
        (&[&lost, &kernel("k", "%r = add i32 %x, 1"), used], "error backend-crash", "llvm.used"),
        (
            &[&triples("f", ""), &direct.replace("%x) {", &format!("%x) {NEWER} {{"))],
            "error deleted-kernel",
            "",
        ),
        (&[&lost, &by_constant, &constant(9000)], "", ""),
        (&[&lost, &by_helper, &constant(9000)], "", ""),
        (&[&lost, &by_wave], "", ""),
        (&[&lost, &by_constant, &constant(11000)], "error lost-call", ""),
        (&[&lost, &by_constant, "@__oclc_v = addrspace(4) global i32 9000\n"], "error lost-call", ""),
        (
            &[&lost, &by_constant, "@__oclc_v = external addrspace(4) constant i32\n"],
            "error undefined-control, warning lost-call",
            "k → __oclc_v",
        ),
        (
            &[&triples("f", r#""target-features"="+mai-insts,+cumode""#), &direct],
            "error unchecked-feature",
            "lacks mai-insts\"",
        ),
        (&[&triples("f", r#"noinline "target-cpu"="gfx1100""#), &direct], "error other-gpu", "for gfx1100"),
        (&[&triples("f", r#"noinline "target-cpu"="gfx9-generic""#), &direct], "", ""),
        (
            &[&triples("f", r#""target-cpu"="gfx900:xnack+""#), &direct],
            "error unknown-processor",
            "gfx900:xnack+",
        ),
        (&[&ballot], "error narrow-ballot", ""),
        (&[&ballot.replace("i1 %c)", "i1 true)")], "", ""),
        (&[&lost, &idle, constructors], "error lost-call", "llvm.global_ctors (table) → f"),
        (&[&lost, &idle, "@p = global ptr @f\n"], "", ""),
        (&[&lost, &indirect, "@p = constant ptr @f\n"], "error lost-call", "p (table) → f"),
        (&[&pure, &kernel("k", "%r = call i32 @f(i32 41)")], "error lost-call", ""),
        (&["declare i32 @f(i32)\n", &direct], "warning undefined-functions", "functions: f"),
        (&[&lost], "warning deleted", "functions: f"),
    ] {
        let report = sandbox.write("a.ll", module(parts)).gpu("check --gpu gfx900 a.ll");
        assert!(found(&report) == expected && report.to_string().contains(detail), "{parts:?}\n{report:#}");
    }
    let wide = triples("f", r#""target-features"="+wavefrontsize64""#);
    let report = sandbox.write("a.ll", module(&[&wide, &direct])).gpu("check --gpu gfx900,gfx1030 a.ll");
    assert_eq!(
        (&found(&report)[..], report["findings"][0]["gpus"].to_string()),
        ("error mixed-waves", r#"["gfx1030"]"#.into())
    );
}

#[test]
fn the_two_ways_of_linking_differ_and_modules_that_disagree_are_found() {
    let sandbox = Sandbox::new();
    let flag = |version: u32| {
        format!(
            "!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}}}\n"
        )
    };
    let pinned = triples("f", &format!(r#"noinline "target-cpu"="gfx1100" {NEWER}"#));
    let layout = |size: u32| format!("target datalayout = \"e-p:64:64-p3:{size}:{size}-A5\"\n");
    sandbox
        .write("k.ll", module(&[&layout(32), "declare i32 @f(i32)\n", &kernel("k", &call("f")), &flag(500)]))
        .write("pinned.ll", module(&[&pinned, &triples("unused", NEWER)]))
        .write(
            "other.ll",
            module(&[&layout(64), &triples("f", NEWER), &flag(400)]).replace("amd-amdhsa", "mesa-mesa3d"),
        )
        .write("new.ll", "define void @g(ptr captures(none) %p) { ret void }\n")
        .ok("llvm-as pinned.ll && llvm-as new.ll");
    for (options, expected, removed) in [
        ("--link pinned.ll", "error other-gpu", r#"["unused"]"#),
        ("--link-builtin pinned.ll", "error lost-call", r#"["f"]"#),
        (
            "--link other.ll",
            "error code-object-version, error lost-call, warning triple, warning data-layout",
            r#"["f"]"#,
        ),
        (
            &format!("--link pinned.bc --llvm {LLVM_19}"),
            "error other-gpu, warning newer-producer",
            r#"["unused"]"#,
        ),
        (&format!("--link new.bc --llvm {LLVM_19}"), "error newer-producer", "[]"),
    ] {
        let report = sandbox.gpu(&format!("check --gpu gfx900 k.ll {options}"));
        assert_eq!(
            (&found(&report)[..], &report["removed"]["gfx900"].to_string()[..]),
            (expected, removed),
            "{options}"
        );
    }
}

#[test]
fn correct_kernels_with_rocms_libraries_have_no_error() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cl", KERNELS);
    for (gpu, level, option) in [
        ("gfx700", 2, "--link-builtin"),
        ("gfx900", 0, "--link-builtin"),
        ("gfx90a", 2, "--link"),
        ("gfx1030", 2, "--link-builtin"),
    ] {
        sandbox.ok(&format!("{CLANG} --target=amdgcn-amd-amdhsa -mcode-object-version=5 -mcpu={gpu} -O{level} -c -emit-llvm k.cl"));
        let report = sandbox.gpu(&format!("check k.bc {}", sandbox.rocm(option, gpu != "gfx1030")));
        assert_eq!(found(&report), "", "{gpu}: {report:#}");
        assert_eq!(
            report["removed"][gpu].as_array().unwrap().is_empty(),
            gpu == "gfx1030",
            "the guards were needed"
        );
    }
    // clang gives the libraries' functions the kernel's wave size.
    let options = "--target=amdgcn-amd-amdhsa -mcode-object-version=5 -mcpu=gfx1030 -mwavefrontsize64";
    sandbox.ok(&format!("{CLANG} {options} -O2 -c -emit-llvm k.cl -o wide.bc"));
    assert_eq!(found(&sandbox.gpu(&format!("check wide.bc {}", sandbox.rocm("--link-builtin", true)))), "");
    sandbox.write("bare.ll", module(&[&triples("f", "unnamed_addr"), &triples("g", "align 4")]));
    let wide = kernel("k", "%y = call i32 @g(i32 %x)\n%r = call i32 @f(i32 %y)")
        .replace("%x) {", r#"%x) "target-features"="+wavefrontsize64" {"#);
    sandbox.write("wide.ll", module(&["declare i32 @f(i32)\ndeclare i32 @g(i32)\n", &wide]));
    assert_eq!(found(&sandbox.gpu("check --gpu gfx1030 wide.ll --link-builtin bare.ll")), "");

    let wrong = sandbox.rocm("--link-builtin", true).replace("abi_version_500", "abi_version_400");
    let headlines = sandbox.gpu(&format!("check k.bc {wrong}"))["findings"].to_string();
    assert!(
        ["`__oclc_ABI_version` does not", "`__oclc_wavefrontsize64` does not"]
            .iter()
            .all(|it| headlines.contains(it))
    );
}
