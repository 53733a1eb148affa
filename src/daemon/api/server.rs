//! The HTTP server. It checks the host, origin, token and route before it reads a body.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, oneshot};

use super::clerk::Clerk;
use super::guard::Guard;
use super::routes::{OPENAPI, Route, STATUSES};
use crate::agent_api::Refusal;
use crate::mcp::Web;
use crate::sys::{Context, Error, Result};

pub const BODY_LIMIT: usize = 1 << 20;
/// Well under the 256 files that macOS lets a process open. Others wait their turn.
const MAX_CONNECTIONS: usize = 128;
/// For a request's headers, and again for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(20);

type Answer = Response<BoxBody<Bytes, Infallible>>;

/// Stops, and frees its port, when dropped.
pub struct Running(Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // The thread returns nothing, and a panic in it has already been printed.
            let _ = thread.join();
        }
    }
}

struct Site {
    guard: Guard,
    clerk: Clerk,
    mcp: Web,
}

pub fn start(
    runtime: Runtime,
    listener: std::net::TcpListener,
    guard: Guard,
    clerk: Clerk,
) -> Result<Running> {
    let listener = {
        let _inside = runtime.enter();
        listener
            .set_nonblocking(true)
            .and_then(|()| tokio::net::TcpListener::from_std(listener))
            .about("API", "listen")?
    };

    let site = Arc::new(Site { guard, mcp: clerk.as_tools().for_web(), clerk });
    runtime.spawn(async move {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve_connection(Arc::clone(&site), stream, permit))),
                Err(cause) => {
                    tracing::warn!(%cause, "the API cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    });

    let (stop, stopped) = oneshot::channel();
    // The runtime runs until `stop` is dropped.
    Ok(Running(Some((stop, std::thread::spawn(move || drop(runtime.block_on(stopped)))))))
}

/// `None` if the connection broke. That affects only its client, so it is not reported.
async fn serve_connection(site: Arc<Site>, stream: tokio::net::TcpStream, _permit: impl Send) -> Option<()> {
    let local = stream.local_addr().ok()?.ip();
    let service = hyper::service::service_fn(|request| {
        let site = Arc::clone(&site);
        Box::pin(async move {
            Ok::<_, Infallible>(site.answer(request, local).await.unwrap_or_else(|refusal| *refusal))
        })
    });

    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(64 << 10);
    let mut stream = builder
        .serve_connection(TokioIo::new(stream), service)
        .without_shutdown()
        .await
        .ok()?
        .io
        .into_inner();

    // Closing on a client that is still sending would reset the connection before it has read the refusal.
    tokio::io::AsyncWriteExt::shutdown(&mut stream).await.ok()?;
    tokio::time::timeout(Duration::from_secs(2), tokio::io::copy(&mut stream, &mut tokio::io::sink()))
        .await
        .ok()
        .map(drop)
}

fn respond(status: StatusCode, body: String) -> Answer {
    let mut response = Response::new(Full::from(body).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn refuse(status: StatusCode, error: &Error) -> Box<Answer> {
    Box::new(respond(status, json!({"error": error}).to_string()))
}

fn with_header(mut answer: Box<Answer>, name: HeaderName, value: &str) -> Box<Answer> {
    answer.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    answer
}

impl Site {
    fn admit<'a>(&self, request: &'a Request<Incoming>, local: IpAddr) -> Result<Route<'a>, Box<Answer>> {
        // A header that is not text counts as empty, which fails each check below.
        let given =
            |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let host = given(header::HOST).unwrap_or_default();
        let route = Route::of(request.uri().path());
        if !self.guard.knows_host(host, local) {
            let error = Error::new("the Host is not a name of this server")
                .fix("If it is, add it to `hosts` under [api].");
            return Err(refuse(StatusCode::FORBIDDEN, &error));
        }

        if given(header::ORIGIN).is_some_and(|origin| !Guard::knows_origin(origin, host)) {
            return Err(refuse(
                StatusCode::FORBIDDEN,
                &Error::new("the Origin is foreign, and no web page may use this API"),
            ));
        }
        if route != Some(Route::Health)
            && !self.guard.knows_bearer(given(header::AUTHORIZATION).unwrap_or_default())
        {
            let error = Error::new("the token is missing or wrong")
                .fix("Send `Authorization: Bearer TOKEN`, with the server's [api] token.");
            return Err(with_header(
                refuse(StatusCode::UNAUTHORIZED, &error),
                header::WWW_AUTHENTICATE,
                "Bearer",
            ));
        }

        let route = route.ok_or_else(|| {
            refuse(StatusCode::NOT_FOUND, &Error::new("there is no such route").fix("See /openapi.json."))
        })?;
        if !route.methods().contains(&request.method().as_str()) {
            let refusal =
                refuse(StatusCode::METHOD_NOT_ALLOWED, &Error::new("this route does not take that method"));
            return Err(with_header(refusal, header::ALLOW, &route.methods().join(", ")));
        }
        if request.body().size_hint().lower() > BODY_LIMIT as u64 { Err(too_large()) } else { Ok(route) }
    }

    async fn answer(&self, request: Request<Incoming>, local: IpAddr) -> Result<Answer, Box<Answer>> {
        self.admit(&request, local).map_err(|refusal| {
            tracing::debug!(status = %refusal.status(), "refusing an API request");
            with_header(refusal, header::CONNECTION, "close")
        })?;
        let (head, body) = request.into_parts();
        let body = match tokio::time::timeout(READ_TIMEOUT, Limited::new(body, BODY_LIMIT).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => return Err(too_large()),
            _ => return Err(refuse(StatusCode::REQUEST_TIMEOUT, &Error::new("the body did not arrive"))),
        };

        let asked = match Route::of(head.uri.path()) {
            Some(Route::Mcp) => return Ok(self.mcp.handle(Request::from_parts(head, Full::new(body))).await),
            Some(Route::Document) => return Ok(respond(StatusCode::OK, OPENAPI.to_string())),
            Some(Route::Health) | None => {
                return Ok(respond(StatusCode::OK, json!({"status": "ok"}).to_string()));
            }
            Some(route) => route.request(&head.method, head.uri.query().unwrap_or_default(), &body),
        };

        let reply = async { self.clerk.perform(asked?).await }.await;
        let (value, is_new) = reply.map_err(|Refusal(fault, error)| {
            refuse(
                STATUSES
                    .iter()
                    .find(|(known, _)| *known == fault)
                    .map_or(StatusCode::BAD_REQUEST, |(_, status)| *status),
                &error,
            )
        })?;
        Ok(respond(if is_new { StatusCode::CREATED } else { StatusCode::OK }, value.to_string()))
    }
}

fn too_large() -> Box<Answer> {
    refuse(
        StatusCode::PAYLOAD_TOO_LARGE,
        &Error::new("the body is larger than 1 MB").fix("Send less at a time."),
    )
}
