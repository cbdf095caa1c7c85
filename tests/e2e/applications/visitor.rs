//! A client that keeps its cookies, as a browser does.

use std::collections::BTreeMap;

use levee_tests::{Client, RequestBuilder, Response};

pub struct Visitor {
    client: Client,
    cookies: BTreeMap<String, String>,
}

impl Visitor {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), cookies: BTreeMap::from([("_ga".into(), "GA1.1.9".into())]) }
    }

    pub fn cookies(&self) -> String {
        Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ")
    }

    pub async fn get(&mut self, target: &str) -> Response {
        self.send(self.client.get(target)).await
    }

    pub async fn submit(&mut self, target: &str, form: &[(&str, &str)]) -> Response {
        let request = self.client.post(target).header("content-type", "application/x-www-form-urlencoded");
        self.send(request.body(form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish())).await
    }

    pub async fn send(&mut self, request: RequestBuilder) -> Response {
        let response = request.header("cookie", self.cookies()).await;
        for line in response.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap()) {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            if line.contains("Max-Age=0") {
                self.cookies.remove(name);
            } else {
                self.cookies.insert(name.into(), value.into());
            }
        }
        response
    }
}

/// The text from the first `before` to the next `after`.
pub fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let found = text.split_once(before).and_then(|(_, rest)| rest.split_once(after));
    found.unwrap_or_else(|| panic!("no {before:?} in {text:.2000}")).0
}
