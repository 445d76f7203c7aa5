//! A breakage's whole life on a real Gitea: merged, blamed, reverted and re-landed.

use serde_json::{Value, json};

use crate::servers::{Server, config, free_port, request};
use crate::support::{Sandbox, text, wait_until};
use crate::verdicts::project;

struct Gitea<'a> {
    sandbox: &'a Sandbox,
    url: String,
    token: String,
    _server: Server,
}

impl<'a> Gitea<'a> {
    /// With the sandbox's project pushed to `bot/r`.
    fn start(sandbox: &'a Sandbox) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        sandbox.write(
            "../gitea/app.ini",
            format!(
                "[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL={url}\nOFFLINE_MODE=true\nDISABLE_SSH=true\n\
                 [database]\nDB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=WAL\nSQLITE_TIMEOUT=20000\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n"
            ),
        );
        // Gitea refuses to run as root, and nobody else may be able to reach the installed copy.
        sandbox.ok("cp \"$(command -v gitea)\" ../gitea/ || { echo 'gitea is missing; scripts/test needs micromamba for it'; exit 1; }");
        let is_root = sandbox.ok("id -u") == "0";
        if is_root {
            sandbox.ok("chmod 755 .. && chown -R nobody ../gitea");
        }
        let user = if is_root {
            "setpriv --reuid nobody --regid nogroup --clear-groups env USER=nobody"
        } else {
            "env"
        };
        let gitea = format!(
            "cd ../gitea; exec {user} HOME=$PWD TMPDIR=$PWD env -u GIT_CONFIG_GLOBAL $PWD/gitea -w $PWD -c $PWD/app.ini"
        );
        sandbox.ok(&format!("{gitea} migrate"));
        sandbox.ok(&format!("{gitea} admin user create --username bot --password secret123 --email bot@example.test --must-change-password=false"));
        let token =
            sandbox.ok(&format!("{gitea} admin user generate-access-token -u bot --scopes all --raw"));
        let server =
            Server::start(sandbox, sandbox.command(&format!("{gitea} web")), &format!("{url}/api/healthz"));
        request(
            sandbox,
            &format!("{url}/api/v1/user/repos"),
            &token,
            Some(json!({"name": "r", "private": true})),
        );
        sandbox.ok(&format!(
            "git remote add origin http://bot:{token}@127.0.0.1:{port}/bot/r.git && git push -q origin main"
        ));
        Self { sandbox, url, token, _server: server }
    }

    fn api(&self, path: &str, body: Option<Value>) -> Value {
        request(self.sandbox, &format!("{}/api/v1/repos/bot/r/{path}", self.url), &self.token, body)
    }

    /// Opens a pull request with what `script` commits, and returns its number.
    fn propose(&self, title: &str, script: &str) -> u64 {
        let branch = format!("b{}", free_port());
        self.sandbox.ok(&format!(
            "git checkout -q -b {branch} && {script} && git push -q origin {branch} && git checkout -q main"
        ));
        wait_until(|| self.api("branches", None).to_string().contains(&branch));
        self.api("pulls", Some(json!({"title": title, "head": branch, "base": "main"})))["number"]
            .as_u64()
            .unwrap()
    }

    /// Returns the new head.
    fn squash(&self, number: u64) -> String {
        wait_until(|| self.api(&format!("pulls/{number}"), None)["mergeable"] == true);
        self.api(&format!("pulls/{number}/merge"), Some(json!({"Do": "squash"})));
        self.sandbox.ok("git pull -q origin main && git rev-parse HEAD")
    }

    #[track_caller]
    fn comment(&self, number: u64) -> String {
        let comments = self.api(&format!("issues/{number}/comments"), None);
        assert_eq!(comments.as_array().unwrap().len(), 1, "{comments}");
        text(&comments[0]["body"]).to_owned()
    }
}

#[test]
fn a_breakage_is_commented_reverted_and_relanded() {
    let sandbox = project(&[]);
    let gitea = Gitea::start(&sandbox);
    let configure = |more: &str| {
        let forge = format!(
            "[forge]\nkind = 'gitea'\napi = '{}/api/v1'\nrepo = 'bot/r'\ntoken_file = 'token'\n{more}",
            gitea.url
        );
        sandbox
            .write("../token", &gitea.token)
            .write("../w.toml", config(&format!("[project]\nrepo = 'project'\n{forge}"), &["one", "two"]));
    };
    let run = || sandbox.run("--config ../w.toml");
    configure("");
    assert!(run().is_empty());

    let pull = gitea.propose("Speed it up", "echo false > t/a && git commit -qam fast");
    let culprit = gitea.squash(pull);
    assert_eq!(run().len(), 2);
    assert!(gitea.comment(pull).contains("also on 1 other builder: `two`"));
    assert_eq!(gitea.api(&format!("commits/{culprit}/status"), None)["state"], "failure");

    sandbox.sh("whobroke revert --config ../w.toml base").refused(&["not the culprit"]);
    assert!(
        sandbox.ok("whobroke revert --config ../w.toml --dry-run HEAD").starts_with("Revert \"Speed it up")
    );
    assert_eq!(gitea.api("pulls?state=open", None), json!([]));
    let link = sandbox.ok("whobroke revert --config ../w.toml HEAD");
    assert_eq!(sandbox.ok("whobroke revert --config ../w.toml HEAD"), link);
    let revert = link.rsplit('/').next().unwrap().parse().unwrap();
    assert!(text(&gitea.api(&format!("pulls/{revert}"), None)["body"]).contains("at its parent"));
    let reverted = gitea.squash(revert);
    assert!(run().is_empty());
    assert!(gitea.comment(pull).contains(&format!("Reverted by {}", &reverted[..10])));

    // The re-land is still broken, and so is the next change; only one revert a day is allowed.
    configure("automatic_reverts_per_day = 1");
    let mixed = gitea.propose(
        "Reland \"Speed it up\"",
        "git revert --no-edit HEAD && git commit -q --allow-empty -m more",
    );
    assert_eq!(sandbox.sh(&format!("whobroke check-pull --config ../w.toml {mixed}")).code, 1);
    assert!(gitea.comment(mixed).contains("mixes the revert"));
    let relanded = gitea.squash(mixed);
    gitea.squash(gitea.propose("Another", "echo false > t/b && git commit -qam another"));
    assert_eq!(run().len(), 4);
    assert!(gitea.comment(pull).contains(&format!("re-landed as {}", &relanded[..10])));
    assert!(gitea.comment(mixed).contains("**Introduced**"));
    assert_eq!(gitea.api("pulls?state=open", None).as_array().unwrap().len(), 1);
}
