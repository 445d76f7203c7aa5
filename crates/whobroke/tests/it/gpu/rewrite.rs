//! `prune` and `prepare`.

use super::*;

#[test]
fn pruning_leaves_what_llc_can_compile() {
    let sandbox = Sandbox::new();
    let source = module(&[
        &triples("\"a f\"", NEWER),
        &triples("kept", ""),
        &kernel("k", &call("b")),
        "@a = alias i32 (i32), ptr @\"a f\"\n@b = alias i32 (i32), ptr @a\n@t = constant [2 x ptr] [ptr @a, ptr @kept]\n",
        "@s = constant [3 x i8] c\"@a \"\n",
        "@llvm.used = appending global [2 x ptr] [ptr @\"a f\", ptr @kept], section \"llvm.metadata\"\n",
        "@llvm.compiler.used = appending global [1 x ptr] [ptr @b], section \"llvm.metadata\"\n",
    ]);
    sandbox.write("a.ll", &source);
    for llvm in [LLVM_19, LLVM_22] {
        assert_ne!(sandbox.sh(&format!("LLVM_DISABLE_SYMBOLIZATION=1 {llvm}/llc -mcpu=gfx900 a.ll")).code, 0);
        let report = sandbox.gpu(&format!("prune --llvm {llvm} --gpu gfx900 a.ll -o out.ll"));
        assert_eq!(found(&report), "error lost-call");
        assert_eq!(format!("{} {}", report["removed"], report["aliases"]), r#"{"gfx900":["a f"]} ["a","b"]"#);
        let pruned = sandbox.read("out.ll");
        assert!(
            ["[1 x ptr] [ptr @kept]", "[ptr null, ptr @kept]", "c\"@a \""]
                .iter()
                .all(|it| pruned.contains(it)),
            "{pruned}"
        );
        sandbox.ok(&format!("{llvm}/llc -mcpu=gfx900 out.ll"));
    }
    assert_eq!(sandbox.read("a.ll"), source);
    sandbox.sh("whobroke gpu prune a.ll -o out.bc").refused(&["one GPU"]);
}

#[test]
fn preparing_keeps_only_the_targets_that_are_needed_under_both_spellings() {
    let with = |features: &str| format!("\"target-cpu\"=\"gfx1030\" \"target-features\"=\"{features}\"");
    let (dot, narrow) = (with("+dot1-insts"), with("+wavefrontsize32"));
    let source = module(&[
        &triples("plain", &dot),
        &function("id", &format!("nounwind {dot}"), "%r = call i32 @llvm.amdgcn.workitem.id.x()"),
        &function("nop", &dot, "%r = call i32 asm \"v_mov_b32 $0, $1\", \"=v,v\"(i32 %x)"),
        &function(
            "dot",
            &format!("alwaysinline {dot}"),
            "%r = call i32 @llvm.amdgcn.sdot4(i32 %x, i32 %x, i32 0, i1 false)",
        ),
        &function("inlines", &dot, &call("dot")),
        &function("assembly", &dot, "%r = call i32 asm \"v_dot4_i32_i8 $0, $1, $1, 0\", \"=v,v\"(i32 %x)"),
        &function("lane", &narrow, "%i = call i32 @llvm.amdgcn.workitem.id.x()\n%r = and i32 %i, 31"),
        &function("outer", &narrow, &call("count")),
        &function(
            "slow",
            &format!("noinline optnone {narrow}"),
            "%p = alloca i32, addrspace(5)\n%i = call i32 @llvm.amdgcn.workitem.id.x()\n\
             store i32 %i, ptr addrspace(5) %p\n%j = load i32, ptr addrspace(5) %p\n%r = udiv i32 %j, 32",
        ),
        &function("count", &narrow, "%r = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)"),
    ]);
    let sandbox = Sandbox::new();
    let kept =
        |report: &Value| report["kept"].as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    for name in ["amdgcn-", "amdgpu-"] {
        let report = sandbox
            .write("a.ll", source.replacen("amdgcn-", name, 1))
            .gpu("prepare --gpu gfx900,gfx1030 a.ll -o out.ll");
        assert_eq!(kept(&report), "assembly count dot inlines lane outer slow");
        assert!(text(&report["kept"]["dot"]).contains("llvm.amdgcn.sdot4 does not compile for gfx900"));
        assert!(sandbox.read("out.ll").contains(&format!("\"{name}amd-amdhsa\"")));
        let listing = sandbox.ok("llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx900 out.ll -o -");
        assert!(listing.contains("plain:") && !sandbox.read("out.ll").contains("@plain(i32 %x) #"));
    }
    assert_eq!(kept(&sandbox.gpu("prepare --gpu gfx906,gfx1030 a.ll -o out.ll")), "count lane outer slow");
    assert_eq!(found(&sandbox.gpu("prepare --all --gpu gfx900 a.ll -o a.ll")), "warning needs-features");
    assert!(!sandbox.ok("opt -S -mtriple=amdgcn-- a.ll").contains("\"target-"));
}

#[test]
fn a_prepared_ockl_still_compiles_where_a_stripped_one_does_not() {
    let sandbox = Sandbox::new();
    let compiles = |options: &str| {
        let report = sandbox.gpu(&format!("prepare --gpu gfx90a {options} {ROCM}/ockl.bc -o out.bc"));
        assert!(report["stripped"].as_u64() > Some(0));
        sandbox.sh("LLVM_DISABLE_SYMBOLIZATION=1 llc -O0 -mcpu=gfx90a out.bc -o /dev/null").code == 0
    };
    assert_eq!((compiles(""), compiles("--all")), (true, false));
}

#[test]
fn libclcs_sine_is_lost_until_the_library_is_prepared() {
    let sandbox = Sandbox::new();
    let clang = format!("{CLANG} --target=amdgcn-mesa-mesa3d -mcpu=gfx1100 -O2 k.cl");
    let library = format!("{LIBCLC}/gfx1100-amdgcn-mesa-mesa3d.bc");
    let computes = |library: &str| {
        sandbox
            .ok(&format!("{clang} -Xclang -mlink-builtin-bitcode -Xclang {library} -S -o -"))
            .contains("v_fma")
    };
    sandbox
        .write("k.cl", "kernel void k(global float *p) { *p = sin(*p); }\n")
        .ok(&format!("{clang} -c -emit-llvm"));
    let report = sandbox.gpu(&format!("check k.bc --link-builtin {library}"));
    assert_eq!(
        (&found(&report)[..], &report["removed"].to_string()[..]),
        ("error lost-call", r#"{"gfx1100":["_Z3sinf"]}"#)
    );
    assert!(!computes(&library));

    sandbox.gpu(&format!("prepare {library} -o portable.bc"));
    assert_eq!(found(&sandbox.gpu("check k.bc --link-builtin portable.bc")), "");
    assert!(computes("portable.bc"));

    // Version 19's is always inlined, and so it works.
    let older = library.replace("libclc-22", "libclc-19");
    sandbox.ok(&format!("{clang} -mcode-object-version=5 -c -emit-llvm"));
    assert_eq!(found(&sandbox.gpu(&format!("check k.bc --link-builtin {older}"))), "warning needs-inlining");
    assert!(computes(&format!("{older} -mcode-object-version=5")));
}
