# Cluster H2O's prostate data from R, and save the plot.
# Arguments: the version, the PNG's path, then the script that connects to the service, or else a java and H2O's flags.

# A user's own client of another version may come first on the search path.
has_version <- function(path) identical(read.dcf(file.path(path, "DESCRIPTION"), "Version")[[1]], commandArgs(TRUE)[1])
clients <- Filter(has_version, Filter(dir.exists, file.path(.libPaths(), "h2o")))
suppressPackageStartupMessages(library(h2o, lib.loc = c(dirname(clients), .libPaths())))

columns <- c("AGE", "RACE", "GLEASON", "CAPSULE", "DCAPS")

expect <- function(name, actual, expected) {
  if (!isTRUE(all.equal(actual, expected, tolerance = 1e-6))) stop(name, " is ", actual, ", not ", expected, call. = FALSE)
}

# The port between nodes has no authentication. With these settings, it accepts only a peer with a new key.
write_security_conf <- function(java) {
  keytool <- file.path(dirname(normalizePath(java)), "keytool")
  store <- c("-storetype", "JKS", "-keystore", keystore <- tempfile(), "-storepass", "h2oh2o", "-keypass", "h2oh2o")
  if (system2(keytool, shQuote(c("-genkeypair", "-keyalg", "RSA", "-dname", "CN=h2o", store)))) stop(keytool, " failed")
  writeLines(c(paste0("h2o_ssl_jks_internal=", keystore), "h2o_ssl_jks_password=h2oh2o"), settings <- tempfile())
  settings
}

# Start the client's jar, and give its process id and how to reach it. h2o.init would leave it running after we exit.
start_private_node <- function(java, flags) {
  port <- sample(20000:30000, 1)  # somebody's own H2O may be at work on the usual one
  access <- list(ip = "127.0.0.1", port = port, startH2O = FALSE)
  if ("-hash_login" %in% flags) {  # or the host's other users could run code as this one
    access <- c(access, username = "h2o", password = readLines("/proc/sys/kernel/random/uuid"))
    writeLines(paste("h2o:", access$password), realm <- tempfile())
    flags <- c(flags, "-login_conf", realm, "-internal_security_conf", write_security_conf(java))
  }
  writeLines(paste0("127.0.0.1:", port), members <- tempfile())  # or it listens for multicast on every interface
  jar <- system.file("java", "h2o.jar", package = "h2o", mustWork = TRUE)
  node_flags <- c("-port", port, "-flatfile", members, "-name", basename(tempdir()), "-ice_root", tempdir(), "-nthreads", 2)
  command <- c(java, "-Xmx1g", "-XX:-UsePerfData", paste0("-Djava.io.tmpdir=", tempdir()), "-jar", jar, flags, node_flags)
  pid <- system(paste(paste(shQuote(command), collapse = " "), "> h2o.log 2>&1 & echo $!"), intern = TRUE)
  list(pid = as.integer(pid), access = access)
}

connect_private <- function(node) {
  Sys.setenv(no_proxy = "127.0.0.1")
  while (inherits(try(do.call("h2o.init", node$access), silent = TRUE), "try-error")) {
    if (grepl("mismatch", geterrmessage())) stop(geterrmessage())
    if (!tools::pskill(node$pid, 0)) stop("H2O has exited:\n", paste(tail(readLines("h2o.log"), 8), collapse = "\n"))
    Sys.sleep(1)
  }
}

cluster <- function() {
  # Other hosts check the same cluster at the same time, and users keep their work in it.
  name <- basename(tempfile("gpufleet_verify_"))
  prostate <- h2o.uploadFile(system.file("extdata", "prostate.csv", package = "h2o"), destination_frame = name)
  on.exit(h2o.rm(name))
  expect("The number of rows", nrow(prostate), 380)
  model <- h2o.kmeans(prostate, x = columns, k = 10, seed = 1, model_id = paste0(name, "_model"))
  assigned <- h2o.predict(model, prostate)
  on.exit(h2o.rm(c(model@model_id, h2o.getId(assigned), name)))
  # Each of the 5 standardised columns has a sum of squares of 380 - 1.
  expect("The total sum of squares", h2o.totss(model), 1895)
  expect("The number of centres", nrow(h2o.centers(model)), 10)
  rows <- cbind(as.data.frame(prostate), cluster = as.data.frame(assigned)$predict + 1)
  list(rows = rows, centres = h2o.centers(model), total = h2o.totss(model), within = h2o.tot_withinss(model))
}

draw <- function(fit, path) {
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  png(gsub("%", "%%", path, fixed = TRUE), width = 1200, height = 800, res = 130)
  on.exit(dev.off())
  colours <- hcl(seq(15, 339, by = 36), 90, c(40, 68))
  set.seed(1)
  plot(fit$rows$AGE, jitter(fit$rows$GLEASON, amount = 0.3), col = colours[fit$rows$cluster], pch = 16, cex = 0.7,
       xlab = "Age", ylab = "Gleason score (jittered)", main = "H2O k-means on prostate.csv: 10 clusters and centres")
  points(fit$centres$age, fit$centres$gleason, pch = 21, cex = 2.6, bg = colours)
  text(fit$centres$age, fit$centres$gleason, 1:10, col = "white", font = 2, cex = 0.8)
}

main <- function(version, plot, server, ...) {
  if (grepl("[.]R$", server)) {
    source(server)
  } else {
    node <- start_private_node(server, c(...))
    on.exit(tools::pskill(node$pid, tools::SIGKILL))
    connect_private(node)
  }
  expect("H2O's version", h2o.getVersion(), version)
  nodes <- nrow(h2o.clusterStatus())
  fit <- cluster()
  draw(fit, plot)
  where <- if (nodes == 1) "one node" else paste(nodes, "nodes")
  summary <- sprintf("H2O %s on %s clustered 380 rows from R, total SS %.0f", version, where, fit$total)
  figures <- list(summary = summary, nodes = nodes, total_ss = fit$total, within_ss = fit$within, plot = plot)
  cat("\n", jsonlite::toJSON(figures, auto_unbox = TRUE), "\n", sep = "")
}

do.call(main, as.list(commandArgs(TRUE)))
