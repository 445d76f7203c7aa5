//! Mail over SMTP.

use std::time::Duration;

use lettre::address::Envelope;
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use crate::http::{Result, SendError};

pub struct Mail<'a> {
    /// The Message-ID, without its domain. A retry has the same, so mail programs show it once.
    pub id: &'a str,
    /// The `id` of the mail that this one follows.
    pub thread: Option<&'a str>,
    pub to: &'a [String],
    pub subject: &'a str,
    pub text: String,
    pub html: String,
}

pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

pub fn is_address(text: &str) -> bool {
    text.parse::<Mailbox>().is_ok()
}

impl Mailer {
    /// `url` is `smtps://host`, `smtp://host?tls=required` or, without encryption, `smtp://host`.
    pub fn new(url: &str, from: &str, login: Option<(String, String)>) -> Result<Self> {
        crate::use_ring();
        let mut transport =
            AsyncSmtpTransport::<Tokio1Executor>::from_url(url).map_err(SendError::refused)?;
        if let Some((user, password)) = login {
            transport = transport.credentials(Credentials::new(user, password));
        }
        Ok(Self { transport: transport.build(), from: from.parse().map_err(SendError::refused)? })
    }

    pub async fn send(&self, mail: Mail<'_>) -> Result<()> {
        let full = |id: &str| format!("<{id}@{}>", self.from.email.domain());
        let mut message =
            Message::builder().from(self.from.clone()).subject(mail.subject).message_id(Some(full(mail.id)));
        if let Some(thread) = mail.thread {
            message = message.in_reply_to(full(thread)).references(full(thread));
        }
        for to in mail.to {
            message = message.to(to.parse().map_err(SendError::refused)?);
        }
        let message = message
            .multipart(MultiPart::alternative_plain_html(mail.text, mail.html))
            .map_err(SendError::refused)?;
        let sent = self.post(message.envelope(), &message).await;
        if !matches!(sent, Err(SendError::Refused { .. })) || mail.to.len() == 1 {
            return sent;
        }
        // One dead address must not cost the others their mail.
        let mut outcome = sent;
        for to in message.envelope().to() {
            let envelope =
                Envelope::new(Some(self.from.email.clone()), vec![to.clone()]).map_err(SendError::refused)?;
            match self.post(&envelope, &message).await {
                Err(SendError::Refused { .. }) => {}
                other => outcome = Ok(other?),
            }
        }
        outcome
    }

    async fn post(&self, envelope: &Envelope, message: &Message) -> Result<()> {
        match tokio::time::timeout(
            Duration::from_secs(60),
            self.transport.send_raw(envelope, &message.formatted()),
        )
        .await
        {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) if error.is_permanent() => Err(SendError::refused(error)),
            Ok(Err(error)) => Err(SendError::Passing(error.to_string())),
            Err(_) => Err(SendError::Passing("the mail server did not answer".to_owned())),
        }
    }
}
