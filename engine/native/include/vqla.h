/* vqla: a frame and questions go in; an answer, a confidence and a box for each come out. Not a medical device.
 *
 *     vqla_model *model;
 *     vqla_session *session;
 *     size_t question;
 *     check(vqla_model_open("laparoscopic.int8.onnx", "cpu", 2, &model));
 *     check(vqla_model_find_question(model, "Where is the grasper located?", &question));
 *     check(vqla_session_create(model, &question, 1, &session));
 *
 *     vqla_frame frame = {.format = VQLA_FORMAT_BGR, .width = 1280, .height = 1024, .planes = {{data, size, stride}}};
 *     vqla_answer answer;
 *     vqla_result result;
 *     check(vqla_session_answer(session, &frame, &answer, 1, &result));
 *     if (result.status == VQLA_STATUS_OK) puts(answer.answer);
 *
 *     vqla_session_free(session);
 *     vqla_model_free(model);
 *
 * Threads  Any function may be called from any thread. Sessions run side by side, also those of one model, and calls
 *          on one session take turns. Free a handle only when no call is using it.
 * Errors   A function that can fail returns NULL on success, or else an error, which you free. The handles stay
 *          usable. Nothing throws, aborts or prints.
 * Memory   No pointer of yours is kept after a call. Text is UTF-8. A model's text, in questions and answers, lasts
 *          until the model and all of its sessions are freed, which may be in any order. Freeing NULL does nothing.
 * Privacy  The library sets ORT_DISABLE_TELEMETRY=1 in the process, as nothing else stops ONNX Runtime's telemetry.
 */
#ifndef VQLA_H
#define VQLA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VQLA_API __attribute__((visibility("default")))
#define VQLA_CHECKED __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vqla_model vqla_model;
typedef struct vqla_session vqla_session;
typedef struct vqla_error vqla_error;

enum { VQLA_MAX_SIDE = 16384, VQLA_MAX_PIXELS = 8192 * 8192, VQLA_MAX_QUESTIONS = 1024, VQLA_MAX_THREADS = 256 };
enum { VQLA_MAX_TOOLS = 10 };

/* No format, matrix or range is 0: each must be stated, since a wrong guess gives wrong answers silently. */
enum {
    VQLA_FORMAT_RGB = 1, /* these four name the order of the bytes in memory; alpha is ignored */
    VQLA_FORMAT_BGR,
    VQLA_FORMAT_RGBA,
    VQLA_FORMAT_BGRA,
    VQLA_FORMAT_NV12, /* a plane of Y, and a plane of U and V in turn at half the width and height, rounded up */
    VQLA_FORMAT_UYVY, /* these two have four bytes for every two pixels, so the width is even */
    VQLA_FORMAT_YUYV
};
enum { VQLA_MATRIX_BT601 = 1, VQLA_MATRIX_BT709, VQLA_MATRIX_BT2020 };
enum { VQLA_RANGE_LIMITED = 1, VQLA_RANGE_FULL };

typedef struct {
    const void *data; /* the top row, in host memory */
    size_t size;      /* how many bytes may be read there */
    size_t stride;    /* bytes from one row to the next */
} vqla_plane;

typedef struct {
    int32_t left, top, right, bottom; /* right and bottom are one past the last pixel */
} vqla_rectangle;

typedef struct {
    int32_t format;         /* a VQLA_FORMAT_ */
    int32_t width, height;  /* in pixels */
    vqla_plane planes[2];   /* only NV12 uses the second */
    int32_t matrix, range;  /* a VQLA_MATRIX_ and a VQLA_RANGE_; only YUV formats use them */
    vqla_rectangle picture; /* the frame without its black borders; all 0 to have them found, as Python does */
} vqla_frame;

enum {
    VQLA_STATUS_FAILED, /* the call returned an error */
    VQLA_STATUS_OK,
    VQLA_STATUS_NO_SIGNAL, /* these three mean "could not look", and have no answers */
    VQLA_STATUS_NOT_SURGERY,
    VQLA_STATUS_OTHER_SURGERY /* see vqla_model_other_surgery */
};

typedef struct {
    int32_t status;      /* a VQLA_STATUS_ */
    size_t answer_count; /* one for each of the session's questions if the status is VQLA_STATUS_OK, or else 0 */
} vqla_result;

typedef struct {
    const char *question;
    const char *answer;
    double confidence;  /* the probability that the answer is right */
    bool has_box;       /* false if the subject is not in view, or the question is not about a place */
    double box_xyxy[4]; /* in pixels of the whole frame */
} vqla_answer;

typedef struct {
    const char *name; /* a tool of the model's, or "unknown" */
    double confidence;
    double box_xyxy[4], tip_xy[2]; /* in pixels of the whole frame */
} vqla_tool;

typedef struct {
    bool is_listed; /* false if the model gives no list */
    size_t count;   /* 0 unless the status is VQLA_STATUS_OK */
    vqla_tool items[VQLA_MAX_TOOLS];
} vqla_tools;

enum {
    VQLA_ERROR_ARGUMENT = 1, /* a null pointer, or a bad size, stride, format or rectangle */
    VQLA_ERROR_QUESTION,     /* not one of the model's questions or tools */
    VQLA_ERROR_MODEL,        /* the file is missing, cut off, foreign or too new, or it gave a NaN */
    VQLA_ERROR_PROVIDER,     /* the provider is unknown, or cannot run the model here */
    VQLA_ERROR_RUNTIME       /* anything else, such as a lack of memory */
};

/* Opens an ONNX file that vqla-export wrote. `provider` is "cpu", "cuda" or "tensorrt", and never falls back to
 * another. `threads` caps the cores that one call uses, counting the caller's; 0 is one for each core.
 * On failure, *model is NULL. */
VQLA_API VQLA_CHECKED vqla_error *vqla_model_open(const char *path, const char *provider, int threads,
                                                  vqla_model **model);
VQLA_API void vqla_model_free(vqla_model *model);

/* The questions that the model was trained on are numbered from 0. The text is NULL past the last. */
VQLA_API size_t vqla_model_question_count(const vqla_model *model);
VQLA_API const char *vqla_model_question(const vqla_model *model, size_t number);

/* The number of the question with exactly this text. */
VQLA_API VQLA_CHECKED vqla_error *vqla_model_find_question(const vqla_model *model, const char *text, size_t *number);

/* The model to use when the status is VQLA_STATUS_OTHER_SURGERY. NULL if this one never gives that status. */
VQLA_API const char *vqla_model_other_surgery(const vqla_model *model);

/* Makes a session that asks `count` questions, by number; NULL with a count of 0 asks all of them. It runs the model
 * once, so that the first frame is quick. With TensorRT it builds an engine. On failure, *session is NULL. */
VQLA_API VQLA_CHECKED vqla_error *vqla_session_create(const vqla_model *model, const size_t *questions, size_t count,
                                                      vqla_session **session);
VQLA_API void vqla_session_free(vqla_session *session);

/* From now on, only these tools are in use, so no instrument gets another's name. Give the names exactly as the
 * model's questions have them. NULL with a count of 0 means any tool, as in a new session. */
VQLA_API VQLA_CHECKED vqla_error *vqla_session_use_tools(vqla_session *session, const char *const *names, size_t count);

/* Answers in the order asked. `answers` has room for `capacity`, which is at least the number of questions.
 * This blocks until the model has run, so a render loop calls it from another thread. */
VQLA_API VQLA_CHECKED vqla_error *vqla_session_answer(vqla_session *session, const vqla_frame *frame,
                                                      vqla_answer *answers, size_t capacity, vqla_result *result);

/* The same, and every instrument in view, the surest first. Each frame stands alone, so there are no tracks. */
VQLA_API VQLA_CHECKED vqla_error *vqla_session_answer_with_tools(vqla_session *session, const vqla_frame *frame,
                                                                 vqla_answer *answers, size_t capacity,
                                                                 vqla_result *result, vqla_tools *tools);

/* "ok", "no-signal", "not-surgery" or "other-surgery", as in Python and JSON; "failed" for anything else. */
VQLA_API const char *vqla_status_name(int32_t status);

/* A VQLA_ERROR_, and one line with the cause and the way out, which lasts as long as the error. For NULL: 0 and "". */
VQLA_API int32_t vqla_error_code(const vqla_error *error);
VQLA_API const char *vqla_error_message(const vqla_error *error);
VQLA_API void vqla_error_free(vqla_error *error);

VQLA_API const char *vqla_version(void);

#ifdef __cplusplus
}
#endif
#endif
