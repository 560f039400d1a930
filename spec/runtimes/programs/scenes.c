/* The native methods of Scenes.java. */
#include <jni.h>
#include <unistd.h>

static __attribute__((noinline)) void call_back(JNIEnv *java, jclass scenes)
{
    (*java)->CallStaticVoidMethod(java, scenes,
                                  (*java)->GetStaticMethodID(java, scenes, "rest", "()V"));
    (*java)->ExceptionClear(java);
}

JNIEXPORT void Java_Scenes_throughC(JNIEnv *java, jclass scenes)
{
    call_back(java, scenes);
    (*java)->ExceptionClear(java);
}

JNIEXPORT void Java_Scenes_restInC(void)
{
    for (;;)
        pause();
}
