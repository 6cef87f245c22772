//! Downloads a package, checks it and unpacks it.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use percent_encoding::percent_decode_str;
use rattler_conda_types::{Channel, ChannelConfig};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::Package;
use crate::{Error, Result};

const NETWORK_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn fetch(package: &Package, folder: &Path) -> Result<()> {
    unpack(&package.download(&channel())?, folder)
}

fn channel() -> String {
    std::env::var("WARPLOCK_MIRROR").ok().filter(|mirror| !mirror.is_empty()).unwrap_or_else(|| {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        Channel::from_name("conda-forge", &config).base_url.to_string()
    })
}

impl Package {
    fn download(&self, channel: &str) -> Result<Vec<u8>> {
        let Self { name, version, build, platform, .. } = *self;
        let failed = |reason: &dyn std::fmt::Display| Error::Download {
            package: name,
            reason: reason.to_string(),
        };

        let url =
            format!("{}/{platform}/{name}-{version}-{build}.conda", channel.trim_end_matches('/'));
        let body: Box<dyn Read> = match url.strip_prefix("file://") {
            Some(path) => {
                let path = percent_decode_str(path).decode_utf8_lossy();
                Box::new(fs_err::File::open(&*path).map_err(|error| failed(&error))?)
            }
            None => {
                let response = agent().get(url).call().map_err(|error| failed(&error))?;
                Box::new(response.into_body().into_reader())
            }
        };
        let style = ProgressStyle::with_template("{msg:>24} {wide_bar} {bytes}/{total_bytes}");
        let bar = ProgressBar::new(self.bytes)
            .with_message(name)
            .with_style(style.expect("the template is valid"));
        let mut archive = Vec::new();
        bar.wrap_read(body.take(self.bytes))
            .read_to_end(&mut archive)
            .map_err(|error| failed(&error))?;

        if hex::encode(Sha256::digest(&archive)) != self.sha256 {
            return Err(Error::Checksum { package: name });
        }
        Ok(archive)
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum secrecy, which public, checksummed files do not need"
)]
fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(NETWORK_PATIENCE))
        .timeout_per_read(Some(NETWORK_PATIENCE));
    config.build().into()
}

/// A `.conda` file is a zip of two `.tar.zst` files: `pkg-*` has the package and `info-*` its licence.
fn unpack(archive: &[u8], folder: &Path) -> Result<()> {
    let mut zip =
        zip::ZipArchive::new(std::io::Cursor::new(archive)).map_err(std::io::Error::from)?;
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(std::io::Error::from)?;
        if entry.name_raw().ends_with(b".tar.zst") {
            tar::Archive::new(zstd::Decoder::new(entry)?).unpack(folder)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, Write},
        net::TcpListener,
    };

    use super::*;

    const HELLO: Package = Package {
        name: "hello",
        version: "1",
        build: "0",
        platform: "noarch",
        bytes: 5,
        sha256: "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824",
    };

    /// Downloads from a server that promises five bytes and sends `body`.
    fn download(body: &str) -> Result<Vec<u8>> {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let channel = format!("http://{}/", server.local_addr().unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut client, _) = server.accept().unwrap();
                let lines = std::io::BufReader::new(&client).lines().map(std::io::Result::unwrap);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                assert_eq!(request[0], "GET /noarch/hello-1-0.conda HTTP/1.1");
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{body}").unwrap();
            });
            HELLO.download(&channel)
        })
    }

    #[test]
    fn a_whole_download_is_accepted() {
        assert_eq!(download("hello").unwrap(), b"hello");
    }

    #[test]
    fn a_mirror_may_be_a_folder() {
        let mirror = tempfile::TempDir::with_prefix("my mirror").unwrap();
        fs_err::create_dir(mirror.path().join("noarch")).unwrap();
        fs_err::write(mirror.path().join("noarch/hello-1-0.conda"), "hello").unwrap();
        let address = format!("file://{}", mirror.path().display()).replace(' ', "%20");
        assert_eq!(HELLO.download(&address).unwrap(), b"hello");
    }

    #[test]
    fn an_interrupted_download_is_refused() {
        assert!(matches!(download("hel"), Err(Error::Download { .. })));
    }

    #[test]
    fn an_altered_download_is_refused() {
        assert!(matches!(download("jello"), Err(Error::Checksum { .. })));
    }
}
