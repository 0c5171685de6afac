/* The header is plain C99, and a C program links without naming the C++ runtime. */
#include <stdio.h>
#include <stdlib.h>
#include <vqla.h>

static void check(vqla_error *error) {
    if (!error) return;
    puts(vqla_error_message(error));
    exit(1);
}

int main(int argc, char **argv) {
    static const unsigned char black[48][64][3];
    const vqla_frame frame = {
        .format = VQLA_FORMAT_BGR, .width = 64, .height = 48, .planes = {{black, sizeof black, sizeof black[0]}}};
    vqla_model *model;
    vqla_session *session;
    size_t question;
    vqla_answer answer;
    vqla_result result;

    check(vqla_model_open(argv[argc - 1], "cpu", 2, &model));
    check(vqla_model_find_question(model, "Where is the grasper located?", &question));
    check(vqla_session_create(model, &question, 1, &session));
    check(vqla_session_answer(session, &frame, &answer, 1, &result));
    vqla_session_free(session);
    vqla_model_free(model);
    printf("vqla %s: %s\n", vqla_version(), vqla_status_name(result.status));
    return result.status != VQLA_STATUS_NO_SIGNAL;
}
