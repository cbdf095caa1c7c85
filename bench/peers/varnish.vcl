# Varnish. The words between @ signs are filled in by the benchmark.
vcl 4.1;

backend origin {
    .host = "@origin@";
}

# The built-in rules would pass any request with a cookie or Authorization.
sub vcl_recv {
    return (hash);
}

sub vcl_backend_response {
    set beresp.do_esi = bereq.url ~ "^/esi/";
}
