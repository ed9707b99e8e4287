/* A program that also uses MPI finds it running, if the job has several nodes. The host then ends it too. */
extern int __real_MPI_Init(int *, char ***);
extern int __real_MPI_Init_thread(int *, char ***, int, int *);
extern int __real_MPI_Finalize(void);
extern int PMPI_Initialized(int *);
extern int PMPI_Query_thread(int *);

static int is_the_hosts;

int __wrap_MPI_Init(int *argc, char ***argv) {
    PMPI_Initialized(&is_the_hosts);
    return is_the_hosts ? 0 : __real_MPI_Init(argc, argv);
}

int __wrap_MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    PMPI_Initialized(&is_the_hosts);
    return is_the_hosts ? PMPI_Query_thread(provided) : __real_MPI_Init_thread(argc, argv, required, provided);
}

int __wrap_MPI_Finalize(void) { return is_the_hosts ? 0 : __real_MPI_Finalize(); }
