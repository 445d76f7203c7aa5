//! Chromium, driven through ChromeDriver.

use serde_json::{Value, json};

use crate::servers::{Server, free_port};
use crate::support::{Sandbox, text, wait_until};

/// The windows of a small phone and of a small laptop.
pub const SIZES: [[u32; 2]; 2] = [[360, 640], [1280, 620]];

pub struct Browser<'a> {
    sandbox: &'a Sandbox,
    session: String,
    _driver: Server,
}

impl<'a> Browser<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let driver = sandbox.command(&format!("HOME=$SCRATCH exec chromedriver --port={port}"));
        let _driver = Server::start(sandbox, driver, &format!("{url}/status"));
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // As root, Chromium does not start with its sandbox.
        flags.extend((sandbox.ok("id -u") == "0").then_some("--no-sandbox"));
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}, "timeouts": {"script": 120_000}});
        let mut browser = Self { sandbox, session: format!("{url}/session"), _driver };
        let session = browser.ask("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", text(&session["sessionId"]));
        browser.resize(SIZES[1]);
        browser
    }

    fn try_ask(&self, path: &str, body: Value) -> Value {
        self.sandbox.write("../webdriver", body.to_string());
        self.sandbox.sh(&format!("curl -sS --noproxy '*' --json @../webdriver {}{path}", self.session)).json()
            ["value"]
            .take()
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let value = self.try_ask(path, body);
        assert!(value.get("error").is_none(), "{path}: {}", value["message"]);
        value
    }

    pub fn resize(&self, [width, height]: [u32; 2]) -> &Self {
        let params = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.ask("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}));
        self
    }

    pub fn prefer(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.ask("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params}));
    }

    pub fn go(&self, url: &str) -> &Self {
        self.ask("/url", json!({"url": url}));
        self
    }

    /// The script may `await`.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.ask(
            "/execute/sync",
            json!({"script": format!("return (async () => {{ {script} }})()"), "args": []}),
        )
    }

    /// What can be read, with single spaces. Empty between pages.
    pub fn text(&self) -> String {
        let shown =
            self.try_ask("/execute/sync", json!({"script": "return document.body.innerText", "args": []}));
        text(&shown).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn shows(&self, words: &str) -> &Self {
        let found = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until(|| self.text().contains(words))
        }));
        assert!(found.is_ok(), "`{words}` is not in: {}", self.text());
        self
    }

    /// Waits for the element, which a page that refreshes itself may also replace at any time.
    #[track_caller]
    fn act(&self, using: &str, value: &str, action: &str, body: Value) -> &Self {
        wait_until(|| {
            let found = self.try_ask("/element", json!({"using": using, "value": value}));
            let id = found["element-6066-11e4-a52e-4f735466cecf"].as_str();
            id.is_some_and(|id| self.try_ask(&format!("/element/{id}/{action}"), body.clone()).is_null())
        });
        self
    }

    /// The last link or button with these words.
    #[track_caller]
    pub fn click(&self, words: &str) -> &Self {
        self.act(
            "xpath",
            &format!("((//a|//button|//summary)[normalize-space()='{words}'])[last()]"),
            "click",
            json!({}),
        )
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, keys: &str) -> &Self {
        self.act("css selector", selector, "value", json!({"text": keys}))
    }

    /// Presses keys, of which `\t` is Tab and `\n` is Enter.
    pub fn press(&self, keys: &str) -> &Self {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let strokes: Vec<Value> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect();
        self.ask("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}));
        self
    }

    /// The element's text, once it is wholly in the window and nothing covers it.
    #[track_caller]
    pub fn in_view(&self, selector: &str) -> String {
        let script = format!(
            "const it = document.querySelector('{selector}'), box = it?.getBoundingClientRect();
             const isSeen = (y) => it.contains(document.elementFromPoint(box.left + box.width / 2, y));
             return it && box.right <= innerWidth && isSeen(box.top + 2) && isSeen(box.bottom - 2) ? it.innerText : null"
        );
        wait_until(|| self.run(&script).is_string());
        text(&self.run(&script)).to_owned()
    }

    /// What the console has warned of since the last call, such as a breach of the content security policy.
    pub fn complaints(&self) -> Value {
        self.ask("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        self.sandbox.sh(&format!("curl -s --noproxy '*' -X DELETE {}", self.session));
    }
}
