//! Accepts connections, with TLS if the config has a certificate.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower::ServiceBuilder;
use whobroke_farm::Farm;

use crate::access::Peer;

/// For a handshake, a request's head, and a webhook's body.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEAD: usize = 64 << 10;
/// Further connections wait. A worker's stops counting once it has signed in.
const MAX_CONNECTIONS: usize = 4096;

pub struct Web {
    farm: Arc<Farm>,
    tls: Option<TlsAcceptor>,
}

fn acceptor([certificate, key]: &[PathBuf; 2]) -> Result<TlsAcceptor, String> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.and_then(|chain| {
        if chain.is_empty() { Err(rustls::pki_types::pem::Error::NoItemsFound) } else { Ok(chain) }
    });
    let chain = chain.map_err(|problem| {
        format!("cannot read PEM certificates from {}: {problem}", certificate.display())
    })?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|problem| format!("cannot read a PEM key from {}: {problem}", key.display()))?;
    let versions = rustls::ServerConfig::builder_with_provider(whobroke_worker::native::cryptography())
        .with_safe_default_protocol_versions();
    let config = versions.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    Ok(Arc::new(
        config.map_err(|problem| format!("cannot use {} with its key: {problem}", certificate.display()))?,
    )
    .into())
}

impl Web {
    /// Reads the certificate.
    pub fn new(farm: Arc<Farm>) -> Result<Self, String> {
        Ok(Self { tls: farm.setup().tls().as_ref().map(acceptor).transpose()?, farm })
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Never returns.
    pub async fn serve(mut self, listener: TcpListener) {
        let (router, turns) = (crate::router(self.farm.clone()), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let mut setup = self.farm.setup();
        while let Ok(turn) = turns.clone().acquire_owned().await {
            let (socket, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            // A reload picks up a renewed certificate.
            if !Arc::ptr_eq(&std::mem::replace(&mut setup, self.farm.setup()), &setup) {
                match setup.tls().as_ref().map(acceptor).transpose() {
                    Ok(tls) => self.tls = tls,
                    Err(error) => tracing::error!(error, "kept the old certificate"),
                }
            }
            socket.set_nodelay(true).ok();
            let (router, tls) = (router.clone(), self.tls.clone());
            tokio::spawn(async move {
                match tls {
                    None => converse(socket, router, Peer(peer)).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(socket)).await {
                            converse(stream, router, Peer(peer)).await;
                        }
                    }
                }
                drop(turn);
            });
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, router: Router, peer: Peer) {
    let service = TowerToHyperService::new(ServiceBuilder::new().layer(Extension(peer)).service(router));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD);
    // A client that goes away is no news.
    http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok();
}
