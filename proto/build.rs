//! Generates the services with protox, so that no `protoc` is needed.

use protox::prost::Message;

const PUBLIC: &str = "thalweg/v1/cluster.proto";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=thalweg");
    println!("cargo::rerun-if-changed=internal");
    let files = [PUBLIC, "internal/control.proto", "internal/exchange.proto", "internal/raft.proto"];
    tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(protox::compile(files, ["."])?)?;
    // Reflection shows only this.
    let public = protox::compile([PUBLIC], ["."])?.encode_to_vec();
    Ok(std::fs::write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("public.bin"), public)?)
}
