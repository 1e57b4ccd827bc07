# Connect to this host's H2O: source("/etc/h2o3/client/connect.R")
library(h2o)

local({
  client_directory <- "/etc/h2o3/client"
  node <- jsonlite::fromJSON(file.path(client_directory, "node.json"))
  settings <- list(ip = node$ip, port = node$port, startH2O = FALSE)
  if (node$https) {
    path <- file.path(client_directory, paste0(Sys.info()[["effective_user"]], ".login"))
    if (!file.exists(path)) stop("You have no credentials for H2O. Ask to be listed in stack_h2o.users.")
    credentials <- readLines(path)
    # An old client cannot verify a certificate. The address is this host's own.
    can_verify <- "cacert" %in% names(formals(h2o.init))
    tls_settings <- if (can_verify) list(cacert = file.path(client_directory, "certificate.pem")) else list(insecure = TRUE)
    settings <- c(settings, tls_settings, https = TRUE, username = credentials[1], password = credentials[2])
  }
  Sys.setenv(no_proxy = paste(node$ip, Sys.getenv("no_proxy", Sys.getenv("NO_PROXY")), sep = ","))
  # By name, so that the call in an error message does not show the password.
  do.call("h2o.init", sapply(names(settings), as.name), envir = list2env(settings))
})
