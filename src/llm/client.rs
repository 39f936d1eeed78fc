//! Talks to one server: finds it, sends requests, and mends or waits out what goes wrong.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};
use reqwest::Url;
use serde_json::Value;

use super::discovery::Discovery;
use super::endpoint::Endpoint;
use super::fault::{Cause, Fault, has_picture};
use super::request::Dialect;
use super::retry::Retries;
use super::stream::{Draft, Reader};
use super::{Progress, Rejected, Reply, Request, ServerInfo, calls};
use crate::config::Config;
use crate::net::{self, Failure};
use crate::secrets::{self, ApiKey, KEY_VARIABLE};

const DISCOVERY_LIMIT: Duration = Duration::from_secs(10);
/// A server that is up, yet fails this often on one request, is not having a bad moment. The waits add up to 16 s.
const MAX_UNEXPLAINED_FAULTS: u32 = 7;
/// After this many, a picture in the request is the likeliest cause.
const MAX_FAULTS_WITH_PICTURE: u32 = 3;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Client {
    endpoint: Endpoint,
    /// The `api_url`, which is another server if this one only describes pictures.
    model_server: Option<Url>,
    info: ServerInfo,
    offered_models: String,
    silence: Duration,
    retry_budget: Duration,
    learnt: Arc<Mutex<Learnt>>,
}

#[derive(Default)]
struct Learnt {
    dialect: Dialect,
    asked_for_key: bool,
    has_replied: bool,
}

impl Client {
    /// Finds the server and waits while it loads. Fails at once if nothing answers.
    pub(crate) fn connect(
        url: &str,
        model: Option<&str>,
        config: &Config,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let mut client = Self {
            endpoint: Endpoint::parse(url)?,
            model_server: Endpoint::parse(&config.api_url).ok().map(|endpoint| endpoint.chat),
            info: ServerInfo::default(),
            offered_models: String::new(),
            silence: Duration::from_secs(config.silence_seconds),
            retry_budget: Duration::from_secs(config.retry_seconds),
            learnt: Arc::default(),
        };
        secrets::learn(&client.endpoint.chat);
        let found = client.discover(progress)?;
        client.learnt().dialect.is_llama = found.is_llama();
        client.info = found.info(model);
        client.offered_models = found.listing();
        Ok(client)
    }

    pub(crate) fn info(&self) -> &ServerInfo {
        &self.info
    }

    /// Where requests go, without any login.
    pub(crate) fn url(&self) -> String {
        self.endpoint.to_string()
    }

    /// Blocks, retries what may pass, and gives `Interrupted` at once on Ctrl-C.
    pub(crate) fn complete(&self, request: &Request<'_>, progress: &mut dyn FnMut(Progress)) -> Result<Reply> {
        let mut request = *request;
        let mut retries = Retries::new(&self.endpoint, self.retry_budget);
        let mut unexplained = 0;
        loop {
            let body = self.learnt().dialect.body(&self.info.model, &request);
            let error = match self.exchange(&body, progress) {
                Ok(draft) => return Ok(self.accept(draft, &request)),
                Err(error) => error,
            };
            if error.is::<Failure>() {
                retries.back_off(error.to_string(), None, progress)?;
                continue;
            }
            let fault: Fault = error.downcast()?;
            match fault.cause(&request) {
                Cause::Loading => retries.wait_for_loading(progress)?,
                Cause::Busy => retries.back_off(fault.to_string(), fault.retry_after, progress)?,
                Cause::Unparsed(text) => return Ok(self.accept(Draft { text, ..Draft::default() }, &request)),
                Cause::Key if self.finds_key_when_asked() => {}
                Cause::Rejected(Rejected::ContextOverflow { .. })
                    if fault.blames_reply_limit() && request.max_tokens.is_some() =>
                {
                    request.max_tokens = None;
                }
                Cause::Rejected(rejected) => return Err(Error::new(fault).context(rejected)),
                Cause::Request if self.learnt().dialect.drop_field(&body, &fault.message) => {}
                // A place that has given replies is not the wrong one: something stands in for it for a while.
                cause if cause == Cause::Unknown || (cause == Cause::WrongPlace && self.learnt().has_replied) => {
                    unexplained += 1;
                    if unexplained >= MAX_FAULTS_WITH_PICTURE && has_picture(&request) {
                        return Err(Error::new(fault).context(Rejected::Image));
                    }
                    if unexplained >= MAX_UNEXPLAINED_FAULTS {
                        return Err(self.explain(&cause, &fault));
                    }
                    retries.back_off(fault.to_string(), fault.retry_after, progress)?;
                }
                cause => return Err(self.explain(&cause, &fault)),
            }
        }
    }

    fn exchange(&self, body: &Value, progress: &mut dyn FnMut(Progress)) -> Result<Draft> {
        let key = self.key().map(|key| key.value);
        let mut stream = net::Stream::post(self.endpoint.chat.as_str(), key.as_deref(), body, self.silence)?;
        if !stream.is_success() {
            return Err(Fault::from_response(&stream.whole()?).into());
        }
        let mut reader = Reader::default();
        while reader.wants_more() {
            match stream.chunk() {
                Ok(Some(bytes)) => reader.feed(&bytes, progress)?,
                Ok(None) => break,
                // Only the token counts are lost.
                Err(error) if error.is::<Failure>() && reader.has_whole_reply() => break,
                Err(error) => return Err(error),
            }
        }
        reader.finish()
    }

    fn accept(&self, draft: Draft, request: &Request<'_>) -> Reply {
        let mut learnt = self.learnt();
        learnt.has_replied = true;
        learnt.dialect.says_reasoning |= draft.says_reasoning;
        calls::settle(draft, request)
    }

    fn discover(&self, progress: &mut dyn FnMut(Progress)) -> Result<Discovery> {
        let mut retries = Retries::new(&self.endpoint, self.retry_budget);
        let mut ask = |url: Url| loop {
            let key = self.key().map(|key| key.value);
            let response = match net::fetch(url.as_str(), key.as_deref(), None, DISCOVERY_LIMIT.min(self.silence)) {
                Ok(response) => response,
                Err(error) => match error.downcast()? {
                    failure @ Failure::Unreachable(_) => bail!(self.absent(&failure)),
                    failure => return Ok(Err(failure)),
                },
            };
            match Fault::from_response(&response).cause(&Request::default()) {
                Cause::Loading if response.status != 200 => retries.wait_for_loading(progress)?,
                Cause::Key if self.finds_key_when_asked() => {}
                _ => return Ok(Ok(response)),
            }
        };
        let (props, models) = (ask(self.endpoint.props())?, ask(self.endpoint.models())?);
        let content = |answer: &Result<net::Response, Failure>| match answer {
            Ok(response) if response.status == 200 => serde_json::from_str(&response.body).unwrap_or_default(),
            _ => Value::Null,
        };
        let found = Discovery { props: content(&props), models: content(&models) };
        match (props, models) {
            (Err(_), Err(failure)) => Err(self.absent(&failure)),
            // llama-server lists its models to anyone. Elsewhere, only a chat request shows whether the key is good.
            (Ok(props), _) if props.status == 401 && found.is_llama() => {
                Err(self.explain(&Cause::Key, &Fault::from_response(&props)))
            }
            _ => Ok(found),
        }
    }

    fn absent(&self, failure: &Failure) -> Error {
        let advice = match failure {
            _ if failure.to_string().contains("certificate") => {
                "To trust its certificate, name it in SSL_CERT_FILE".into()
            }
            _ if self.endpoint.chat.scheme() == "https" => {
                format!("Check the address in {}, and http:// against https://", self.flag())
            }
            Failure::Unreachable(_) => {
                format!("Start one with scripts/serve or llama-server, or pass {}", self.flag())
            }
            _ => {
                format!("Something else listens there: check the port in {}, and http:// against https://", self.flag())
            }
        };
        anyhow!("no model server at {} ({failure}). {advice}.", self.endpoint)
    }

    fn explain(&self, cause: &Cause, fault: &Fault) -> Error {
        let flag = self.flag();
        let (what, advice) = match (cause, self.key()) {
            (Cause::Key, Some(key)) => {
                (format!("refuses the API key in {}", key.variable), format!("Set {KEY_VARIABLE} to the right one"))
            }
            (Cause::Key, None) if self.is_model_server() => {
                ("needs an API key".into(), format!("Set {KEY_VARIABLE} in the environment"))
            }
            (Cause::Key, None) => (
                "needs an API key".into(),
                "A second server gets LLAMA_API_KEY if it is local, or a login in its URL".into(),
            ),
            (Cause::Model, _) if self.offered_models.is_empty() => {
                (format!("has no model `{}`", self.info.model), "Name one with --model".into())
            }
            (Cause::Model, _) => (
                format!("has no model `{}`", self.info.model),
                format!("Pass --model with one of: {}", self.offered_models),
            ),
            (Cause::Redirect, _) => (
                "answers with a redirect".into(),
                format!("None is followed; if you trust that address, pass it as {flag}"),
            ),
            (Cause::WrongPlace, _) => {
                ("is not an OpenAI-compatible chat API".into(), format!("Check the port and the path in {flag}"))
            }
            (Cause::Request, _) => ("refuses the request".into(), "See its log".into()),
            _ => ("keeps failing on this request".into(), "See its log, or restart it".into()),
        };
        anyhow!("the server at {} {what} ({fault}). {advice}.", self.endpoint)
    }

    fn is_model_server(&self) -> bool {
        self.model_server.as_ref() == Some(&self.endpoint.chat)
    }

    fn flag(&self) -> &'static str {
        if self.is_model_server() { "--api-url" } else { "--vision-url" }
    }

    fn key(&self) -> Option<ApiKey> {
        secrets::api_key(&self.endpoint.chat, self.model_server.as_ref(), self.learnt().asked_for_key)
    }

    /// Notes that the server wants a key. True if there now is one to send, and was none before.
    fn finds_key_when_asked(&self) -> bool {
        let had_none = self.key().is_none();
        self.learnt().asked_for_key = true;
        had_none && self.key().is_some()
    }

    fn learnt(&self) -> MutexGuard<'_, Learnt> {
        self.learnt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
