use super::*;

fn tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "config/config.json",
            r#"{"io": {"LIBC_CONF_FLOAT": {"value": false, "doc": "No \"floats\"."}, "LIBC_CONF_SIZE": {"value": 8, "doc": "Bytes."}},
                "other": {"LIBC_CONF_MODE": {"value": "", "doc": "A mode."}, "SPINS": {"value": 100, "doc": "Spins."}}}"#,
        )
        .write("config/gpu/config.json", r#"{"any": {"LIBC_CONF_FLOAT": {"value": true}, "LIBC_CONF_SIZE": {"value": 16}}}"#)
        .write("config/gpu/amdgpu/config.json", r#"{"io": {"LIBC_CONF_SIZE": {"value": 32}}}"#)
        .write("config/baremetal/config.json", r#"{"io": {"LIBC_CONF_FLOAT": {"value": true}}}"#);
    sandbox
}

#[test]
fn each_value_has_its_layer_and_what_it_overrode() {
    let sandbox = tree();
    let history = |arguments: &str, name: &str| {
        let option = &sandbox.gpu(&format!("libc-config config {arguments}"))["options"][name];
        let all = [option].into_iter().chain(option["overrode"].as_array().unwrap());
        all.map(|it| format!("{} {}", text(&it["value"]), text(&it["layer"]))).collect::<Vec<_>>().join(", ")
    };
    let all = "32 gpu/amdgpu/config.json, 16 gpu/config.json, 8 config.json";
    assert_eq!(history("--target gpu/amdgpu", "LIBC_CONF_SIZE"), all);
    assert_eq!(
        history("--target amdgcn-amd-amdhsa -DLIBC_CONF_SIZE:STRING=1", "LIBC_CONF_SIZE"),
        format!("1 command line, {all}")
    );
    assert_eq!(history("--target gpu/nvptx", "LIBC_CONF_FLOAT"), "ON gpu/config.json, OFF config.json");
    assert_eq!(history("--config-path config/gpu/amdgpu", "LIBC_CONF_FLOAT"), "OFF config.json");
    let differences = &sandbox.gpu("libc-config config --target gpu --target baremetal")["differences"];
    assert_eq!(differences.as_object().unwrap().keys().collect::<Vec<_>>(), ["LIBC_CONF_SIZE"]);
    sandbox.write("config/baremetal/config.json", "{\"io\": {\"SPINS\": {\"value\": 1},}} // Few.\n");
    assert_eq!(
        history("--target baremetal -DCMAKE_BUILD_TYPE=Release", "SPINS"),
        "1 baremetal/config.json, 100 config.json"
    );
    assert_eq!(found(&sandbox.gpu("libc-config config --target gpu/amdgcn")), "warning missing-layer");
    sandbox.sh("whobroke gpu libc-config config --target linx").refused(&["linx", "baremetal, gpu"]);
}

#[test]
fn cmake_reads_back_what_is_emitted() {
    let sandbox = tree();
    sandbox.write("show.cmake", "include(./out.cmake)\nmessage(\"${LIBC_CONF_FLOAT} ${LIBC_CONF_MODE}\")\n");
    let emit = r#"whobroke gpu libc-config config --target gpu '-DLIBC_CONF_MODE=(A | "${B}") \;' --emit cmake -o out.cmake"#;
    assert_eq!(sandbox.ok(&format!("{emit} >&2 && cmake -P show.cmake 2>&1")), r#"ON (A | "${B}") \;"#);
    let reference = sandbox.ok("whobroke gpu libc-config config --emit reference");
    assert!(
        reference.contains("* **\"io\" options**\n    - ``LIBC_CONF_FLOAT``: No \"floats\".\n"),
        "{reference}"
    );
}

#[test]
fn mistakes_that_cmake_lets_pass_are_errors() {
    let sandbox = tree();
    sandbox.write(
        "config/gpu/config.json",
        r#"{"a": {"LIBC_CONF_FLAOT": {"value": 1}, "SPINS": {"valeu": 1}}, "b": {}, "c": {"SPINS": {}}}"#,
    );
    let report = sandbox.gpu("libc-config config --target gpu -DSPIN=1 --emit cmake");
    assert_eq!(
        found(&report),
        "error missing-value, error empty-group, error repeated-option, error unknown-option, error unknown-option"
    );
    assert!(text(&report["findings"][3]["remedy"]).contains("LIBC_CONF_FLOAT"));
    sandbox.write("config/gpu/config.json", "{\n\"a\": {,}}");
    sandbox.sh("whobroke gpu libc-config config --target gpu").refused(&["gpu/config.json", "line 2"]);
}

#[test]
fn two_configure_logs_are_compared() {
    let sandbox = Sandbox::new();
    let start = "-- LLVM_VERSION: 1\n-- Building\n12:00:01 -- LIBC_CONF_MODE: \r\n-- LIBC_CONF_SIZE: 8\n";
    sandbox
        .write("a", format!("{start}-- SPINS: 100\n-- Overriding - LIBC_CONF_SIZE: (A | B) (Previous value: 8)\n"))
        .write("b", format!("{start}-- SPINS: 100 (from command line)\n-- Overriding - LIBC_CONF_MODE: value-NOTFOUND (Previous value: )\n"));
    let report = sandbox.gpu("libc-config --log a --log b");
    assert_eq!(found(&report), "error missing-value");
    assert_eq!(
        report["differences"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["LIBC_CONF_MODE", "LIBC_CONF_SIZE"]
    );
    assert_eq!(report["differences"]["LIBC_CONF_SIZE"][0]["value"], "(A | B)");
    assert_eq!(sandbox.gpu("libc-config --log b")["options"]["SPINS"]["layer"], "command line");
    sandbox
        .write("c", "-- Configuring done\n")
        .sh("whobroke gpu libc-config --log c")
        .refused(&["none of the lines"]);
}
