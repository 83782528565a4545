# Deletes a command's spool once its output and status are stored. Follows fence.sh.
rm -rf "${root:?}/spool/$unit"
