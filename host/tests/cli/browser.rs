//! Headless Chromium, driven through `chromedriver` by the W3C protocol.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};

/// The width of a phone's screen.
pub(crate) const PHONE: u32 = 390;

pub(crate) struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub(crate) fn open(page: &Path) -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .expect("chromedriver is on PATH");
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{}/session", port.unwrap()) };

        let mut flags = vec![
            "--headless",
            "--window-size=1440,900",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ];
        let is_root = Path::new("/proc/self").metadata().unwrap().uid() == 0;
        flags.extend(is_root.then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.post("", &json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.post("/url", &json!({ "url": format!("file://{}", page.display()) }));
        browser
    }

    /// Leaves the current tab for a new one, with a window of this width.
    pub(crate) fn open_tab(&self, address: &str, width: u32) {
        let tab = self.post("/window/new", &json!({ "type": "tab" }));
        _ = agent().delete(format!("{}/window", self.session)).call();
        self.post("/window", &json!({ "handle": tab["handle"] }));
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width == PHONE });
        self.post(
            "/goog/cdp/execute",
            &json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        );
        self.post("/url", &json!({ "url": address }));
    }

    /// `refresh` or `back`.
    pub(crate) fn navigate(&self, button: &str) {
        self.post(&format!("/{button}"), &json!({}));
    }

    pub(crate) fn press_tab(&self) {
        let keys =
            ["keyDown", "keyUp"].map(|action| json!({ "type": action, "value": "\u{e004}" }));
        self.post(
            "/actions",
            &json!({ "actions": [{ "type": "key", "id": "keys", "actions": keys }] }),
        );
    }

    /// Every element that matches a CSS selector.
    pub(crate) fn all(&self, selector: &str) -> Vec<Element<'_>> {
        let found = self.post("/elements", &json!({ "using": "css selector", "value": selector }));
        let ids =
            found.as_array().unwrap().iter().flat_map(|each| each.as_object().unwrap().values());
        ids.map(|id| Element { browser: self, path: format!("/element/{}", id.as_str().unwrap()) })
            .collect()
    }

    /// The text of each match that is on the screen.
    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        self.all(selector).iter().map(Element::text).filter(|text| !text.is_empty()).collect()
    }

    /// The first match that shows `text`.
    #[track_caller]
    pub(crate) fn find(&self, selector: &str, text: &str) -> Element<'_> {
        let found = self.all(selector).into_iter().find(|element| element.text().contains(text));
        found.unwrap_or_else(|| panic!("no `{selector}` shows `{text}`"))
    }

    /// What the console holds, such as a request or a script that the page's policy has blocked.
    pub(crate) fn console(&self) -> Value {
        self.post("/se/log", &json!({ "type": "browser" }))
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        answer(agent().post(format!("{}{path}", self.session)).send(body.to_string()))
    }

    fn get(&self, path: &str) -> Value {
        answer(agent().get(format!("{}{path}", self.session)).call())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}

fn answer(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Value {
    let mut response = response.unwrap();
    let mut body: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
    assert!(response.status().is_success(), "{body}");
    body["value"].take()
}

pub(crate) struct Element<'a> {
    browser: &'a Browser,
    path: String,
}

impl Element<'_> {
    fn get(&self, what: &str) -> Value {
        self.browser.get(&format!("{}/{what}", self.path))
    }

    /// Empty while it is hidden.
    pub(crate) fn text(&self) -> String {
        self.get("text").as_str().unwrap().to_owned()
    }

    pub(crate) fn has_background(&self) -> bool {
        self.get("css/background-color") != "rgba(0, 0, 0, 0)"
    }

    pub(crate) fn click(&self) {
        self.browser.post(&format!("{}/click", self.path), &json!({}));
    }

    /// Such as a link's `href`, which is a whole address.
    pub(crate) fn property(&self, name: &str) -> Value {
        self.get(&format!("property/{name}"))
    }

    /// Whether its top or its middle is on the screen, and neither scrolled out of its pane nor covered.
    pub(crate) fn is_in_view(&self) -> bool {
        const SCRIPT: &str = "const [it] = arguments, box = it.getBoundingClientRect();
            return [3, box.height / 2].some(y => it.contains(document.elementFromPoint(box.x + 9, box.y + y)))";
        let element =
            json!({ "element-6066-11e4-a52e-4f735466cecf": self.path["/element/".len()..] });
        self.browser.post("/execute/sync", &json!({ "script": SCRIPT, "args": [element] })) == true
    }

    /// Whether it is there now or after the next few frames.
    pub(crate) fn comes_into_view(&self) -> bool {
        (0..100).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            self.is_in_view()
        })
    }
}
