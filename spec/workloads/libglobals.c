/* A library with a variable, for globals.c to load. */
long visits;
