"""A TLS folder as cert-manager writes it."""


def issue(folder, name, authority, trusted=None):
    folder.mkdir(exist_ok=True)
    leaf = authority.issue_cert(name, "127.0.0.1")
    leaf.private_key_pem.write_to_path(folder / "tls.key")
    leaf.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    (trusted or authority).cert_pem.write_to_path(folder / "ca.crt")
    return folder
