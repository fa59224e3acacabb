# Loads a record table and a Camtrap DP package of the same results in R, and compares them.
#
#   Rscript benchmarks/exports_in_r.R RECORDS.csv PACKAGE SCHEMAS
#
# Make the record table with no --interval. SCHEMAS is a folder with the standard's three table
# schemas, so that nothing is fetched. It needs the package frictionless, which camtrapdp reads with.

options(warn = 2)  # readr only warns of a cell that does not fit its column.
arguments <- commandArgs(trailingOnly = TRUE)
stopifnot("give RECORDS.csv, PACKAGE and SCHEMAS" = length(arguments) == 3)

records <- read.csv(arguments[1], encoding = "UTF-8")
columns <- c(
  "Station", "Species", "DateTimeOriginal", "Date", "Time",
  paste0("delta.time.", c("secs", "mins", "hours", "days")), "Directory", "FileName", "n_images"
)
times <- as.POSIXct(records$DateTimeOriginal, format = "%Y-%m-%d %H:%M:%S", tz = "UTC")
since_last <- ave(as.numeric(times), records$Station, records$Species, FUN = \(t) c(0, diff(t)))
stopifnot(
  identical(names(records)[seq_along(columns)], columns),
  nrow(records) > 0,
  !anyNA(times),
  as.Date(times) == as.Date(records$Date),
  since_last == records$delta.time.secs,
  records$count >= 1
)
cat(nrow(records), "records at", length(unique(records$Station)), "stations:\n")
print(table(records$Species))

package <- frictionless::read_package(file.path(arguments[2], "datapackage.json"))
package$resources <- lapply(package$resources, \(resource) {
  schema <- file.path(arguments[3], basename(resource$schema))
  resource$schema <- jsonlite::read_json(schema, simplifyDataFrame = FALSE, simplifyVector = TRUE)
  resource
})
deployments <- frictionless::read_resource(package, "deployments")
media <- frictionless::read_resource(package, "media")
observations <- frictionless::read_resource(package, "observations")

visits <- observations[observations$observationLevel == "event", ]
events <- unique(visits[c("deploymentID", "eventID", "eventStart", "eventEnd")])
# camtrapdp finds a file's event by its deployment and time.
linked <- dplyr::inner_join(
  media, events, dplyr::join_by(deploymentID, timestamp >= eventStart, timestamp <= eventEnd)
)
seen <- visits[visits$observationType %in% c("animal", "human", "vehicle"), ]
stopifnot(
  !anyDuplicated(events$eventID),
  media$deploymentID %in% deployments$deploymentID,
  media$mediaID %in% linked$mediaID,
  observations$eventID %in% events$eventID,
  setequal(paste(seen$eventID, seen$count), paste(records$event, records$count))
)
cat(
  "The package has", nrow(deployments), "deployments,", nrow(media), "files and", nrow(events),
  "events. Its", nrow(seen), "sightings agree with the record table.\n"
)
