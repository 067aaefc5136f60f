//! Certificates for tests of TLS.

use std::path::Path;

use super::{as_server_user, output_of};

/// Makes `NAME.pem` and `NAME.key` for two authorities, `ca` and `other`. The first has signed
/// `server`, for localhost, and `client`, for the user robot.
pub fn make_certificates(directory: &Path) {
    let certificate = |name: &str, subject: &str, options: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let arguments =
            format!("req -x509 {key} -keyout {name}.key -out {name}.pem -subj /CN={subject} {options}");
        output_of(as_server_user("openssl", directory).args(arguments.split_whitespace()));
    };
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certificate("ca", "ours", "");
    certificate("other", "theirs", "");
    certificate("server", "localhost", &format!("{signed} -addext subjectAltName=DNS:localhost"));
    certificate("client", "robot", signed);
}
