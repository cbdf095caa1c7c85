//! The migrations and the pages are embedded, so a new file among them has to trigger a build.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=storefront");
    println!("cargo::rerun-if-changed=console");
}
