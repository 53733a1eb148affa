//! A real HTTP server that plays a model from a script, and checks what it is sent.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::wires;

#[derive(Clone, Default)]
pub struct Turn {
    pub text: String,
    /// A name, and arguments as the text that goes on the wire.
    pub calls: Vec<(String, String)>,
    pub is_cut: bool,
    pub input_tokens: u64,
    /// It begins with signed thinking, on the wires that have that.
    pub thinks: bool,
    /// A text in its stream, and what takes its place.
    pub replacement: Option<(String, String)>,
    /// How many pings come first, five a second.
    pub pings: usize,
}

pub enum Step {
    Turn(Turn),
    /// A status, header lines and a body.
    Http(u16, String, String),
    /// Headers, and then nothing until the client leaves.
    Silence,
    /// The first half of a turn's stream.
    Half(Turn),
    /// Decided when the request arrives.
    Then(Box<dyn FnOnce(&Value) -> Step + Send>),
}

pub fn say(text: &str) -> Step {
    Step::Turn(Turn { text: text.into(), input_tokens: 100, ..Turn::default() })
}

pub fn call(name: &str, arguments: Value) -> Step {
    calls(&[(name, &arguments.to_string())])
}

pub fn calls(calls: &[(&str, &str)]) -> Step {
    let calls = calls.iter().map(|(name, arguments)| (name.to_string(), arguments.to_string())).collect();
    Step::Turn(Turn { calls, input_tokens: 100, ..Turn::default() })
}

pub fn http(status: u16, body: &str) -> Step {
    Step::Http(status, "content-type: application/json\r\n".into(), body.into())
}

impl Step {
    fn turn(self) -> Turn {
        let Self::Turn(turn) = self else { panic!("not a turn") };
        turn
    }

    pub fn cut(self) -> Self {
        Self::Turn(Turn { is_cut: true, ..self.turn() })
    }

    /// Words that come with the calls.
    pub fn saying(self, text: &str) -> Self {
        Self::Turn(Turn { text: text.into(), ..self.turn() })
    }

    pub fn using(self, input_tokens: u64) -> Self {
        Self::Turn(Turn { input_tokens, ..self.turn() })
    }

    pub fn thinking(self) -> Self {
        Self::Turn(Turn { thinks: true, ..self.turn() })
    }

    pub fn replacing(self, from: &str, to: &str) -> Self {
        Self::Turn(Turn { replacement: Some((from.into(), to.into())), ..self.turn() })
    }

    pub fn after_pings(self, pings: usize) -> Self {
        Self::Turn(Turn { pings, ..self.turn() })
    }

    pub fn halved(self) -> Self {
        Self::Half(self.turn())
    }

    /// Does something while the client waits for this step.
    pub fn after(self, effect: impl FnOnce() + Send + 'static) -> Self {
        Self::Then(Box::new(move |_| {
            effect();
            self
        }))
    }
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub size: usize,
    pub text: String,
}

type Rule = Box<dyn Fn(&Value) -> Step + Send>;

#[derive(Default)]
struct State {
    steps: VecDeque<Step>,
    rule: Option<Rule>,
    pages: HashMap<String, (u16, String, Vec<u8>)>,
    requests: Vec<Request>,
    visits: Vec<Request>,
    faults: Vec<String>,
    is_closed: bool,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = Arc::clone(&mock.state);
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| state.lock().is_ok_and(|state| !state.is_closed))
            {
                let state = Arc::clone(&state);
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        mock
    }

    /// Replaces the script, and forgets earlier requests.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        let mut state = self.state.lock().unwrap();
        (state.steps, state.requests) = (steps.into_iter().collect(), vec![]);
    }

    /// Decides each reply for which the script has no step.
    pub fn always(&self, rule: impl Fn(&Value) -> Step + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Serves something that is not a model. `/endless` is always there, and is 1 GB.
    pub fn page(&self, path: &str, status: u16, headers: &str, body: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().pages.insert(path.into(), (status, headers.into(), body.into()));
    }

    /// The requests for pages.
    pub fn visits(&self) -> Vec<Request> {
        self.state.lock().unwrap().visits.clone()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The text of the last message of the last request, on the Chat wire.
    pub fn last_result(&self) -> String {
        let request = self.requests().pop().expect("no request");
        wires::content(request.body["messages"].as_array().unwrap().last().unwrap())
    }

    /// All that the model was told in one request, on the Chat wire.
    pub fn told(&self, index: usize) -> String {
        self.requests()[index].body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(wires::content)
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn tools(&self, index: usize) -> Vec<String> {
        let tools = self.requests()[index].body["tools"].as_array().cloned().unwrap_or_default();
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().to_string()).collect()
    }

    #[track_caller]
    pub fn assert_played(&self, context: &Value) {
        let (left, faults) =
            self.state.lock().map(|state| (state.steps.len(), state.faults.clone())).unwrap();
        assert!(
            left == 0 && faults.is_empty(),
            "{left} replies were not asked for; faults: {faults:?}; {context}"
        );
    }
}

/// Frees its socket, since macOS lets a process have only 256 files open.
impl Drop for Mock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_closed = true;
        }
        // This only wakes the listener.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_string();
    let headers: HashMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_string()))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut respond = |status: u16, headers: &str, body: &[u8]| {
        stream.write_all(
            &[format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n").as_bytes(), body].concat(),
        )
    };
    let request = Request {
        path: path.clone(),
        headers,
        size: body.len(),
        text: String::from_utf8_lossy(&body).into_owned(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    if path == "/endless" {
        respond(200, "content-type: text/plain\r\n", b"")?;
        return (0..1024).try_for_each(|_| stream.write_all(&b"endless\n".repeat(131_072)));
    }
    if !wires::is_model(&path) {
        state.lock().unwrap().visits.push(request);
        let page = state.lock().unwrap().pages.get(path.split('?').next().unwrap()).cloned();
        let (status, headers, body) = page.unwrap_or((404, String::new(), vec![]));
        return respond(status, &headers, &body);
    }
    let mut step = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        state.faults.extend(wires::fault(&request.body));
        state
            .steps
            .pop_front()
            .or_else(|| state.rule.as_ref().map(|rule| rule(&request.body)))
            .unwrap_or_else(|| {
                state.faults.push("a request came that the script does not have".into());
                http(400, &json!({"error": {"message": "the script has ended"}}).to_string())
            })
    };
    let events = "content-type: text/event-stream\r\n";
    loop {
        match step {
            Step::Then(decide) => step = decide(&request.body),
            Step::Http(status, headers, body) => return respond(status, &headers, body.as_bytes()),
            Step::Turn(turn) => {
                let mut frames = wires::frames(&request.path, &turn).concat();
                if let Some((from, to)) = &turn.replacement {
                    frames = frames.replace(from, to);
                }
                respond(200, events, b"")?;
                for _ in 0..turn.pings {
                    stream.write_all(b"event: ping\ndata: {\"type\":\"ping\"}\n\n")?;
                    std::thread::sleep(std::time::Duration::from_millis(200));
                }
                return stream.write_all(frames.as_bytes());
            }
            Step::Half(turn) => {
                let frames = wires::frames(&request.path, &turn);
                return respond(
                    200,
                    events,
                    frames[..frames.len().div_ceil(2).min(frames.len() - 1)].concat().as_bytes(),
                );
            }
            Step::Silence => return respond(200, events, b"").and_then(|()| reader.read(&mut [0]).map(drop)),
        }
    }
}
