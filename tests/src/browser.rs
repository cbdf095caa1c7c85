//! Headless Chromium, driven through ChromeDriver by the W3C WebDriver protocol.
//!
//! Elements are named by CSS selector. Whatever acts on one waits until it can, and panics with the page's text if it
//! never can.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Client, Cpu, Process, WAIT_TIMEOUT, command, free_address};

/// WebDriver's codes for keys, for [`Browser::press`].
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const LEFT: &str = "\u{e012}";
}

/// The field under which WebDriver returns an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    driver: Client,
    session: String,
    // In this order, so that Chromium is gone before its profile is removed.
    _process: Process,
    _folder: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        Self::with_language("en-US").await
    }

    pub async fn with_language(language: &str) -> Self {
        Cpu::HalfCore.reserve().await;
        let folder = TempDir::with_prefix("levee-browser-").expect("a folder for the profile");
        let address = free_address();
        let process = Process::spawn(
            "chromedriver",
            command("chromedriver").arg(format!("--port={}", address.port())).env("TMPDIR", folder.path()),
        );
        process.wait_for_port(address).await;

        let language = format!("--accept-lang={language}");
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-component-update",
            // Chromium would render its own address bar's pop-ups in advance, which doubles the cost of a start.
            "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
            "--hide-scrollbars",
            "--window-size=1280,900",
            &language,
        ];
        // Chromium refuses to run its sandbox as root.
        if folder.path().metadata().is_ok_and(|ours| ours.uid() == 0) {
            arguments.push("--no-sandbox");
        }
        let wanted = json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let driver = Client::new(address);
        let response = driver.post("/session").json(&json!({"capabilities": {"alwaysMatch": wanted}})).await.json();
        let session =
            response["value"]["sessionId"].as_str().unwrap_or_else(|| panic!("Chromium did not start: {response}"));
        Self { session: format!("/session/{session}"), driver, _process: process, _folder: folder }
    }

    /// Returns when the page has loaded.
    pub async fn open(&self, url: &str) {
        self.run_command("/url", json!({"url": url})).await;
    }

    /// Opens another tab, and goes to it. Returns the one that it has left.
    pub async fn new_tab(&self) -> Value {
        let left = self.driver.get(&format!("{}/window", self.session)).await.json()["value"].take();
        self.switch_to(&self.run_command("/window/new", json!({})).await["handle"]).await;
        left
    }

    pub async fn switch_to(&self, tab: &Value) {
        self.run_command("/window", json!({"handle": tab})).await;
    }

    /// Runs the body of a function in the page, and gives what it returns.
    pub async fn run(&self, script: &str) -> Value {
        self.run_command("/execute/sync", json!({"script": script, "args": []})).await
    }

    pub async fn click(&self, selector: &str) {
        self.poll(&format!("click {selector}"), async || self.act(selector, "click", json!({})).await).await;
    }

    /// Replaces a field's text by typing.
    pub async fn fill(&self, selector: &str, text: &str) {
        let fill = async || {
            self.act(selector, "clear", json!({})).await?;
            self.act(selector, "value", json!({"text": text})).await
        };
        self.poll(&format!("fill {selector}"), fill).await;
    }

    /// Types characters and [`key`]s into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.run_command("/actions", json!({"actions": [keyboard]})).await;
    }

    /// The text of every visible match, now.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((node) => node.checkVisibility())
            .map((node) => (node.innerText ?? node.textContent).trim())";
        let texts = self.run_command("/execute/sync", json!({"script": script, "args": [selector]})).await;
        serde_json::from_value(texts).expect("the script returns strings")
    }

    /// The text of the first visible match, once there is one.
    pub async fn text(&self, selector: &str) -> String {
        self.wait_for_text(selector, "").await
    }

    /// Waits until a visible match holds this text, and gives all of its text.
    pub async fn wait_for_text(&self, selector: &str, part: &str) -> String {
        let find = async || {
            let texts = self.texts(selector).await;
            texts.iter().find(|text| text.contains(part)).cloned().ok_or_else(|| format!("it holds {texts:?}"))
        };
        self.poll(&format!("find {part:?} in {selector}"), find).await
    }

    /// Waits until the visible matches have exactly these texts.
    pub async fn wait_for_texts(&self, selector: &str, expected: &[&str]) {
        let compare = async || {
            let texts = self.texts(selector).await;
            if texts == expected { Ok(()) } else { Err(format!("it holds {texts:?}")) }
        };
        self.poll(&format!("find {expected:?} in {selector}"), compare).await;
    }

    /// Sets the size of the viewport, which unlike a window can be as narrow as a phone.
    pub async fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.emulate("setDeviceMetricsOverride", size).await;
    }

    pub async fn prefer_dark(&self, dark: bool) {
        let scheme = json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.emulate("setEmulatedMedia", json!({"features": [scheme]})).await;
    }

    /// Saves the viewport as a PNG file.
    pub async fn screenshot(&self, path: impl AsRef<Path>) {
        let response = self.driver.get(&format!("{}/screenshot", self.session)).await.json();
        let png = BASE64_STANDARD.decode(response["value"].as_str().expect("a screenshot")).expect("it is in base64");
        fs::write(path, png).expect("the screenshot is saved");
    }

    /// Script errors and breaches of the Content-Security-Policy since the last call. Failed requests are left out,
    /// since a page may expect a 401.
    pub async fn problems(&self) -> Vec<String> {
        let log = self.run_command("/se/log", json!({"type": "browser"})).await;
        let entries = log.as_array().expect("the log is a list").iter();
        entries.filter(|entry| entry["source"] != "network").map(|entry| entry["message"].to_string()).collect()
    }

    async fn emulate(&self, method: &str, parameters: Value) {
        self.run_command("/goog/cdp/execute", json!({"cmd": format!("Emulation.{method}"), "params": parameters}))
            .await;
    }

    async fn act(&self, selector: &str, action: &str, body: Value) -> Result<Value, String> {
        let found = self.try_command("/element", json!({"using": "css selector", "value": selector})).await?;
        self.try_command(&format!("/element/{}/{action}", found[ELEMENT].as_str().expect("an element has an id")), body)
            .await
    }

    async fn try_command(&self, path: &str, body: Value) -> Result<Value, String> {
        let response = self.driver.post(&format!("{}{path}", self.session)).json(&body).await;
        let value = response.json()["value"].take();
        if response.status == 200 { Ok(value) } else { Err(value["message"].to_string()) }
    }

    async fn run_command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, body).await.unwrap_or_else(|cause| panic!("the browser refused {path}: {cause}"))
    }

    async fn poll<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
        let began = Instant::now();
        loop {
            match attempt().await {
                Ok(done) => return done,
                Err(cause) if began.elapsed() > WAIT_TIMEOUT => {
                    let (page, problems) = (self.texts("body").await.concat(), self.problems().await);
                    panic!("could not {what}: {cause}\nproblems: {problems:?}\nthe page says:\n{page}");
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }
}
