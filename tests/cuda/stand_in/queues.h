// Owns the stand-in's streams and events. Work waits in its stream until something needs it done, so a program that
// lacks a wait reads memory that has not been written yet.
#pragma once

#include <cuda.h>

#include <functional>

CUstream new_stream(bool follows_default);
void enqueue(CUstream stream, std::function<CUresult()> work);
// These run the work, and give the first error in any that has run.
CUresult finish(CUstream stream);
CUresult finish_all();
// Whether there was none left. It is then done, as it would be on a card by the time of a later question.
bool was_finished(CUstream stream);

// Between these two, the stream's work goes into a graph. The second gives null if anything waited for it meanwhile.
void begin_graph(CUstream stream);
CUgraph end_graph(CUstream stream);
bool is_drafting(CUstream stream);
CUgraph copy_graph(CUgraph graph);
void launch_graph(CUgraph graph, CUstream stream);
void free_graph(CUgraph graph);

CUevent new_event();
void free_event(CUevent event);
void record(CUevent event, CUstream stream);
void follow(CUstream stream, CUevent event);
CUresult finish(CUevent event);
bool is_finished(CUevent event);
// When the work before it ended, in milliseconds.
double time_of(CUevent event);

// Whether this call comes from queued work, such as a library's.
bool is_running_work();

// For the stand-ins of libraries. Their work reaches the card's memory through the driver's plain copies.
CUresult stand_in_enqueue(CUstream stream, std::function<CUresult()> work);
