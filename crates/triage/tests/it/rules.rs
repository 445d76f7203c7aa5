use whobroke_model::Kind;
use whobroke_triage::Rules;

use crate::explain_with;

#[test]
fn a_users_rules_add_ignore_and_disable() {
    let mut rules = Rules::default();
    let toml = "disable = ['flake8']\n[[rule]]\nname = 'hang'\npattern = 'ring (?<message>\\w+ stuck)'\nkind = 'gpu'\n\
                [[rule]]\nname = 'noise'\npattern = 'probe.c'\nrole = 'ignore'\n";
    rules.add(toml).unwrap();
    let found =
        explain_with(&rules, "probe.c:1:1: error: no\na.py:1:1: F401 x\nring gfx stuck\n  at 7\n").findings;
    assert_eq!(
        found.iter().map(|it| (it.kind, &it.headline[..], it.excerpt.len())).collect::<Vec<_>>(),
        [(Kind::Gpu, "gfx stuck", 2)]
    );
}

#[test]
fn a_mistake_in_a_rule_names_its_line() {
    for (toml, line) in [
        ("[[rule]]\nname = 'a'\npattern = '('", 3),
        ("[[rule]]\nnmae = 'a'", 2),
        ("\ndisable = ['nothing']", 2),
    ] {
        assert_eq!(Rules::default().add(toml).unwrap_err().line, line, "{toml}");
    }
}
