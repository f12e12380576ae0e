/* Owns a list of launches that are kept to run later, and the words that describe its structure.
 *
 * A step refers to memory by slot, which stands for one root storage. The list takes no reference to a storage, so the
 * program's own references still say whether a result is wanted. A storage that has a slot is not freed when they end.
 */
#ifndef GS_STEPS_H
#define GS_STEPS_H

#include "tensor/launch.h"

typedef struct {
    GsStorage *storage;
    int64_t base;      /* where the first tensor that was seen on it starts, in bytes; places count from there */
    int32_t last_step; /* -1 if no step uses it */
    bool is_written;
    bool is_new;  /* it was made while the list was open */
    bool is_live; /* something outside the list can read it afterwards */
} GsSlot;

/* A tensor as a launch was given it. Python never sees this copy. */
typedef struct {
    GsTensor tensor;
    int32_t slot;
    int64_t offset;
} GsPlace;

typedef struct {
    GsLaunch launch;
    int32_t place_count;
    unsigned switches; /* the card's, as they were when the launch was made */
    GsPlace *places;
} GsStep;

#define GS_LIST_OF(Type)                                                                                               \
    struct {                                                                                                           \
        Type *items;                                                                                                   \
        int64_t count, capacity;                                                                                       \
    }

typedef struct {
    GS_LIST_OF(GsStep *) steps;
    GS_LIST_OF(GsSlot) slots;
    GS_LIST_OF(int64_t) words;  /* `_deferral/words.py` reads them */
    GS_LIST_OF(double) numbers; /* those that the words leave open */
    GS_LIST_OF(char *) blocks;  /* in which the steps lie */
    int64_t block_left;
} GsSteps;

/* These set no exception. Each fails, with -1 or false, only if memory runs out. */
int gs_slot_for(GsSteps *list, GsStorage *root, int64_t base);
/* A launch is sure if it can fail only for want of memory, and does nothing but fill its outputs. The step borrows any
 * generator among the inputs. */
bool gs_add_step(GsSteps *list, const GsLaunch *launch, bool is_sure);

/* The words, and after them each slot's `is_live` plus 2 if it is on the card, and the number of slots, as
 * bytes. NULL with an exception. */
PyObject *gs_structure_of(const GsSteps *list);
/* Several times faster than Python's. Two structures may have the same. */
uint64_t gs_hash_structure(PyObject *structure);

/* Takes the slots off their storages, and frees those that nothing refers to. */
void gs_vacate_slots(GsSteps *list);
/* Empties a list whose slots have been vacated. */
void gs_clear_steps(GsSteps *list);
void gs_free_steps(GsSteps *list);

/* The slot that a tensor's memory has in the open list, or NULL. */
static inline GsSlot *gs_slot_of(const GsSteps *list, const GsTensor *tensor) {
    const GsStorage *root = gs_storage_root(tensor->storage);
    return root->device != GS_META && root->slot ? &list->slots.items[root->slot - 1] : NULL;
}

#endif
