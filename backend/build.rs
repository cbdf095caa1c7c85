//! The migrations and the storefront are embedded, so a new file in either has to trigger a build.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=storefront");
}
