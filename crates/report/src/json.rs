//! The JSON that other programs rely on.

use serde::Serialize;

#[derive(Serialize)]
struct Document<'a, T> {
    schema: u32,
    #[serde(flatten)]
    body: &'a T,
}

pub(crate) fn document(body: &impl Serialize) -> String {
    serde_json::to_string_pretty(&Document { schema: 1, body }).expect("reports have only string keys") + "\n"
}
